//! A part's digest: a SHA-256 over that of each header and each file, whatever the size of the frames.

use super::entry::{Entry, EntryKind};
use super::header;
use super::walk::Span;
use crate::sha256::{self, Sha256};

/// What any thread can work out about a span without the spans before it.
pub(super) struct Leaf<'a> {
    span: Span<'a>,
    header: Option<[u8; 32]>,
    /// Of a file that lies in one frame.
    data: Option<[u8; 32]>,
}

impl<'a> Leaf<'a> {
    /// Those of one frame's spans.
    pub fn all_of(spans: Vec<Span<'a>>) -> Vec<Self> {
        let mut neutral = Vec::new();
        let headers = Vec::from_iter(spans.iter().filter(|span| span.first()).map(|span| {
            let start = neutral.len();
            header::write(&mut neutral, ".", &span.entry, 0);
            start..neutral.len()
        }));
        let mut headers =
            sha256::digests(&Vec::from_iter(headers.into_iter().map(|place| &neutral[place]))).into_iter();
        let is_whole = |span: &Span| span.first() && span.last;
        let is_plain = |span: &Span| is_whole(span) && matches!(span.entry.kind, EntryKind::File { extents: None, .. });
        let plain = Vec::from_iter(spans.iter().filter(|span| is_plain(span)).map(|span| span.data));
        let mut plain = sha256::digests(&plain).into_iter();
        let leaf = |span: Span<'a>| {
            let sparse = || is_whole(&span).then(|| FileHash::default().add(&span))?;
            let data = if is_plain(&span) { plain.next() } else { sparse() };
            Self { header: span.first().then(|| headers.next()).flatten(), data, span }
        };
        spans.into_iter().map(leaf).collect()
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
