//! A finished spool as the frames of a tar.

use std::collections::hash_map::{Entry, HashMap};
use std::io::Write;
use std::ops::Range;

use anyhow::{Context, Result};

use super::folder;
use super::index::{self, Place, Record};
use super::segments::FrameReader;
use crate::backup::Compressor;
use crate::dir::{Dir, NameOf, Packer};

/// That uses the spool up.
pub(in crate::data) fn export(spool: &Dir, out: &mut dyn Write, name_of: NameOf) -> Result<()> {
    let (mut out, mut packer) = (Compressor::new(out), Packer::new(name_of));
    let (mut index, mut passes) = (index::Reader::open(&spool.path().join(folder::INDEX))?, HashMap::new());
    while let Some((name, Record { place, .. })) = index.peek() {
        let &Place::Frames { pass, range: Range { start, mut end }, .. } = place else {
            let copy = spool.entry(folder::copy_name(name))?.context("some of the snapshot is gone")?;
            packer.add_file(&mut out, spool, &copy, name)?;
            index.read()?;
            continue;
        };
        while index.read()?.is_some()
            && let Some((_, Record { place: Place::Frames { pass: same, range: more, .. }, .. })) = index.peek()
            && (*same, more.start) == (pass, end)
        {
            end = more.end;
        }
        let frames = match passes.entry(pass) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(new) => new.insert(Frames::new(FrameReader::open(spool, pass)?)),
        };
        frames.send(start..end, &mut out)?;
    }
    Ok(out.flush()?)
}

/// The frames of one pass, read from front to back.
struct Frames {
    reader: FrameReader,
    /// What the last frame that was read holds.
    range: Range<u64>,
    /// That, if only a part of it is wanted.
    content: Vec<u8>,
}

impl Frames {
    fn new(reader: FrameReader) -> Self {
        Self { reader, range: 0..0, content: Vec::new() }
    }

    /// A frame that is wanted whole is not compressed again.
    fn send(&mut self, mut wanted: Range<u64>, out: &mut Compressor<impl Write>) -> Result<()> {
        while !wanted.is_empty() {
            if self.range.contains(&wanted.start) {
                let end = wanted.end.min(self.range.end);
                let [from, to] = [wanted.start, end].map(|offset| (offset - self.range.start) as usize);
                out.write_all(&self.content[from..to])?;
                wanted.start = end;
                continue;
            }
            let frame = self.reader.read().context("some of the snapshot is gone")?;
            self.range = self.range.end..self.range.end + frame.content_bytes();
            if self.range.start == wanted.start && self.range.end <= wanted.end {
                out.add_frame(frame)?;
                wanted.start = self.range.end;
            } else if self.range.contains(&wanted.start) {
                self.content = frame.content()?;
            }
        }
        Ok(())
    }
}
