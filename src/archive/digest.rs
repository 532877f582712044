//! A part's digest: a SHA-256 over that of each header and each file, whatever the size of the frames.

use super::entry::{Entry, EntryKind};
use super::header;
use super::walk::Span;
use crate::sha256::Sha256;

/// What any thread can work out about a span without the spans before it.
pub(super) struct Leaf<'a> {
    span: Span<'a>,
    header: Option<[u8; 32]>,
    /// Of a file that lies in one frame.
    data: Option<[u8; 32]>,
}

impl<'a> Leaf<'a> {
    pub fn of(span: Span<'a>) -> Self {
        let header = span.first().then(|| {
            let mut neutral = Vec::new();
            header::write(&mut neutral, ".", &span.entry, 0);
            Sha256::digest(neutral)
        });
        let data = if span.first() && span.last { FileHash::default().add(&span) } else { None };
        Self { span, header, data }
    }
}

#[derive(Default)]
pub(super) struct PartHash {
    part: Sha256,
    /// Of the file that runs on into the next frame.
    file: FileHash,
}

impl PartHash {
    /// Takes the next leaves. `done` hears of each entry that ends, with its SHA-256 if it is a file that has one.
    pub fn add(&mut self, leaves: Vec<Leaf>, mut done: impl FnMut(&Entry, Option<[u8; 32]>)) {
        for Leaf { span, header, data } in leaves {
            let data = data.or_else(|| self.file.add(&span));
            header.iter().chain(&data).for_each(|digest| self.part.update(digest));
            if span.last {
                done(&span.entry, data.filter(|_| counts_holes(&span.entry)));
            }
        }
    }

    /// The digest in hex. The next leaves start another part.
    pub fn finish(&mut self) -> String {
        hex::encode(std::mem::take(&mut self.part).finalize())
    }
}

/// Holes are hashed as zeros, which gives the sum that `sha256sum` prints, unless they are most of the file.
fn counts_holes(entry: &Entry) -> bool {
    entry.size() <= 2 * entry.stored()
}

#[derive(Default)]
struct FileHash {
    hash: Sha256,
    position: u64,
}

impl FileHash {
    /// Returns the digest at a file's last span.
    fn add(&mut self, span: &Span) -> Option<[u8; 32]> {
        let EntryKind::File { size, extents } = &span.entry.kind else { return None };
        if extents.is_some() && counts_holes(&span.entry) {
            for (offset, data) in span.runs().chain(span.last.then_some((*size, &[][..]))) {
                for start in (self.position..offset).step_by(4096) {
                    self.hash.update(&[0; 4096][..(offset - start).min(4096) as usize]);
                }
                self.hash.update(data);
                self.position = offset + data.len() as u64;
            }
        } else {
            self.hash.update(span.data);
        }
        span.last.then(|| std::mem::take(self).hash.finalize())
    }
}
