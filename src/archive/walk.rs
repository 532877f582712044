//! Reads a part's entries from its frames, in order, and holds them against the index.

use std::ops::Range;
use std::sync::Arc;

use super::entry::{self, DISK_BLOCK, Entry};
use super::error::{Error, Result};
use super::frame::Frame;
use super::header::{self, BLOCK};
use super::part::Part;
use super::validator::Validator;

/// One frame's share of an entry.
pub(super) struct Span<'a> {
    pub entry: Arc<Entry>,
    pub mtime: u64,
    /// Which of the entry's stored bytes `data` is.
    pub stored: Range<u64>,
    pub data: &'a [u8],
    pub last: bool,
}

impl Span<'_> {
    pub fn first(&self) -> bool {
        self.stored.start == 0
    }

    /// Each run of data with its offset in the file.
    pub fn runs(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.entry.runs(self.stored.clone()).into_iter().map(|(offset, place)| (offset, &self.data[place]))
    }
}

/// An entry whose data has not all been seen.
struct Open {
    entry: Arc<Entry>,
    mtime: u64,
    left: Range<u64>,
}

/// Enough of an open entry to read the frames that lie wholly inside its data, in any order.
#[derive(Clone)]
pub(super) struct Rest {
    entry: Arc<Entry>,
    mtime: u64,
    stored: u64,
    /// Where in the tar its data ends.
    pub end: u64,
}

impl Rest {
    pub fn span<'a>(self, frame: &Frame, data: &'a [u8]) -> Span<'a> {
        let start = self.stored - (self.end - frame.tar.start);
        Span { entry: self.entry, mtime: self.mtime, stored: start..start + frame.tar_bytes(), data, last: false }
    }
}

/// Takes the frames of one part after another.
#[derive(Default)]
pub(super) struct Walker {
    validator: Validator,
    open: Option<Open>,
    frames: u64,
}

impl Walker {
    /// Splits the next frame of `part` into spans.
    pub fn read<'a>(&mut self, part: &Part, mut tar: &'a [u8]) -> Result<Vec<Span<'a>>> {
        let mut spans = Vec::new();
        while !tar.is_empty() {
            let Open { entry, mtime, left } = match self.open.take() {
                Some(open) => open,
                None => self.begin(part, &mut tar)?,
            };
            let bad = |fault| Error::Malformed(format!("{} {fault}", entry::show(&part.name, &entry.path)));
            let length = (left.end - left.start).min(tar.len() as u64) as usize;
            let stored = left.start..left.start + length as u64;
            let last = stored.end == left.end;
            let (data, rest) = tar.split_at(length);
            if last {
                let padding = &[0; BLOCK][..length.next_multiple_of(BLOCK) - length];
                tar = rest.strip_prefix(padding).ok_or_else(|| bad("is not padded with zeros"))?;
            } else if length > 0 && stored.end.is_multiple_of(DISK_BLOCK) {
                self.open = Some(Open { entry: entry.clone(), mtime, left: stored.end..left.end });
                tar = rest;
            } else {
                return Err(bad("is cut where no frame may end"));
            }
            spans.push(Span { entry, mtime, stored, data, last });
        }
        self.frames += 1;
        self.check_totals(part)?;
        Ok(spans)
    }

    /// What is left of the file that runs on past `frame`, which is the last that was read.
    pub fn rest(&self, frame: &Frame) -> Option<Rest> {
        let Open { entry, mtime, left } = self.open.as_ref()?;
        Some(Rest {
            entry: entry.clone(),
            mtime: *mtime,
            stored: left.end,
            end: frame.tar.end + (left.end - left.start),
        })
    }

    /// Passes over the next frame, which ends before [`Rest::end`].
    pub fn skip(&mut self, part: &Part, frame: &Frame) -> Result<()> {
        match &mut self.open {
            Some(open) if frame.tar_bytes().is_multiple_of(DISK_BLOCK) => open.left.start += frame.tar_bytes(),
            _ => return Err(Error::Malformed(format!("a frame of {} ends where none may", part.name))),
        }
        self.frames += 1;
        self.check_totals(part)
    }

    fn begin(&mut self, part: &Part, tar: &mut &[u8]) -> Result<Open> {
        let (entry, mtime, length) = header::read(tar, &part.name)
            .ok_or_else(|| Error::Malformed(format!("{} holds a tar header that is not allowed there", part.name)))?;
        let bad = |fault| Error::Malformed(format!("{} {fault}", entry::show(&part.name, &entry.path)));
        self.validator.accept(&entry).map_err(bad)?;
        *tar = &tar[length..];
        Ok(Open { left: 0..entry.stored(), entry: Arc::new(entry), mtime })
    }

    /// A part never holds more than the index says, and at its end holds exactly that.
    fn check_totals(&mut self, part: &Part) -> Result<()> {
        let found = [self.validator.entries, self.validator.bytes, self.validator.disk_bytes];
        let stated = [part.entries, part.bytes, part.disk_bytes];
        let truthful = if self.frames == part.frames {
            std::mem::take(self).open.is_none() && found == stated
        } else {
            found.iter().zip(&stated).all(|(found, stated)| found <= stated)
        };
        if truthful { Ok(()) } else { Err(Error::Malformed(format!("the index misstates what {} holds", part.name))) }
    }
}
