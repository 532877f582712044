//! Cuts a part's tar into frames. Only the cutting is done in turn: each thread reads the files of its own frame.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use fs_err::os::unix::fs::FileExt;

use super::feed::{Content, Feed};
use super::holes;
use super::options::PackOptions;
use crate::archive::digest::Leaf;
use crate::archive::entry::{self, DISK_BLOCK, Entry, EntryKind};
use crate::archive::header::{self, BLOCK};
use crate::archive::validator::Validator;
use crate::archive::walk::Span;

type Input = (Arc<Entry>, Content);

/// One frame's share of an entry.
struct Share {
    input: Input,
    stored: Range<u64>,
    /// Where those bytes go in the frame.
    place: Range<usize>,
    last: bool,
}

/// A frame whose headers are written, and whose files are still to be read.
#[derive(Default)]
pub(super) struct Draft {
    /// It only grows, and beyond `length` holds what is left of earlier frames.
    buffer: Vec<u8>,
    length: usize,
    shares: Vec<Share>,
}

impl Draft {
    fn grow(&mut self, length: usize) -> &mut [u8] {
        self.length += length;
        if self.buffer.len() < self.length {
            self.buffer.resize(self.length, 0);
        }
        &mut self.buffer[self.length - length..self.length]
    }

    /// Reads the files. Returns the frame's content, and its leaves of the part's digest.
    pub fn complete(&mut self) -> Result<(&[u8], Vec<Leaf<'_>>)> {
        for Share { input: (entry, content), stored, place, .. } in &self.shares {
            if let Content::File(path, stamp) = content {
                let (file, data) = (fs_err::File::open(path)?, &mut self.buffer[place.clone()]);
                let mut runs = entry.runs(stored.clone()).into_iter();
                let read = runs.try_for_each(|(offset, place)| file.read_exact_at(&mut data[place], offset));
                stamp.check(&file.metadata()?, path)?;
                read?;
            }
        }
        let span = |Share { input: (entry, _), stored, place, last }| Span {
            entry,
            mtime: 0,
            stored,
            data: &self.buffer[place],
            last,
        };
        Ok((&self.buffer[..self.length], Leaf::all_of(self.shares.drain(..).map(span).collect())))
    }
}

pub(super) struct Planner<'a> {
    pub validator: Validator,
    part: &'a str,
    feed: &'a mut dyn Feed,
    options: PackOptions,
    /// How many frames the earlier parts have.
    before: usize,
    /// The device and inode of the installer.
    output: (u64, u64),
    /// A file that did not fit, and which of its stored bytes are left.
    open: Option<(Input, Range<u64>)>,
    /// The next frame's number; none after a failure.
    next: Option<usize>,
}

impl<'a> Planner<'a> {
    pub fn new(part: &'a str, feed: &'a mut dyn Feed, options: PackOptions, before: usize, output: (u64, u64)) -> Self {
        Self { validator: Validator::default(), part, feed, options, before, output, open: None, next: Some(0) }
    }

    /// Lays the next frame out in `draft` and returns its number, unless the part is done.
    pub fn plan(&mut self, draft: &mut Draft) -> Result<Option<usize>> {
        let Some(number) = self.next.take() else { return Ok(None) };
        draft.length = 0;
        let mut full = usize::MAX;
        while draft.length < full {
            if self.open.is_none() {
                self.begin(draft)?;
            }
            let Some((input, left)) = self.open.take() else { break };
            full = self.options.frame_bytes(self.before + number, left.end);
            let room = full.saturating_sub(draft.length).max(1) as u64;
            let length = (left.end - left.start).min(room.next_multiple_of(DISK_BLOCK)) as usize;
            let (stored, place) = (left.start..left.start + length as u64, draft.length..draft.length + length);
            let (data, padding) = draft.grow(length.next_multiple_of(BLOCK)).split_at_mut(length);
            padding.fill(0);
            if let (entry, Content::Fed) = &input {
                for (offset, place) in entry.runs(stored.clone()) {
                    self.feed.read_at(&mut data[place], offset)?;
                }
            }
            self.open = (stored.end < left.end).then(|| (input.clone(), stored.end..left.end));
            draft.shares.push(Share { input, stored, place, last: self.open.is_none() });
        }
        self.next = (draft.length > 0).then_some(number + 1);
        Ok(self.next.map(|_| number))
    }

    fn begin(&mut self, draft: &mut Draft) -> Result<()> {
        let Some((mut entry, content)) = self.feed.next_entry()? else { return Ok(()) };
        if let Content::File(path, stamp) = &content {
            ensure!(stamp.identity != self.output, "{} is the installer itself; write it elsewhere", path.display());
        }
        if let EntryKind::File { size, extents } = &mut entry.kind {
            *extents = extents.take().and_then(|extents| holes::normalize(extents, *size));
        }
        self.validator.accept(&entry).map_err(|fault| anyhow!("{} {fault}", entry::show(self.part, &entry.path)))?;
        let mut bytes = Vec::new();
        header::write(&mut bytes, self.part, &entry, self.options.mtime);
        draft.grow(bytes.len()).copy_from_slice(&bytes);
        let left = 0..entry.stored();
        self.open = Some(((Arc::new(entry), content), left));
        Ok(())
    }
}
