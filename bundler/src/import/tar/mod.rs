//! Reads a tar as GNU tar does: v7, ustar, GNU and PAX, with all four ways of storing a sparse file.

mod member;
mod stream;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use knarr::internal::archive::{Entry, EntryKind, Extent, Stamp};

use super::listing::{Listed, Listing};
use super::members::Members;
pub(super) use stream::Compression;
use stream::Stream;

/// Reads the whole archive once, and opens it again.
pub(super) fn open(path: &Path, compression: Compression) -> Result<Listed> {
    let stamp = Stamp::of(&fs_err::metadata(path)?);
    let (mut listing, mut reader) = (Listing::default(), Reader::open(path, compression, stamp)?);
    while let Some(entry) = reader.next()? {
        listing.add(reader.position, entry)?;
    }
    reader.stream.finish()?;
    Ok(listing.with(Reader::open(path, compression, stamp)?))
}

struct Reader {
    path: PathBuf,
    stamp: Stamp,
    stream: Stream,
    global: member::Records,
    /// Of the latest member, counted from 1.
    position: u32,
    /// The latest member's runs of data that lie ahead, the nearest last.
    ahead: Vec<Extent>,
    /// Where the next header is.
    next_header: u64,
}

impl Reader {
    fn open(path: &Path, compression: Compression, stamp: Stamp) -> Result<Self> {
        let (stream, global) = (Stream::open(path, compression)?, member::Records::default());
        Ok(Self { path: path.to_owned(), stamp, stream, global, position: 0, ahead: Vec::new(), next_header: 0 })
    }

    fn next(&mut self) -> Result<Option<Entry>> {
        self.stream.skip(self.next_header - self.stream.offset())?;
        let Some((entry, end)) = member::read(&mut self.stream, &mut self.global)? else { return Ok(None) };
        self.position = self.position.checked_add(1).context("it has too many members")?;
        self.next_header = end;
        self.ahead.clear();
        match &entry.kind {
            EntryKind::File { extents: Some(extents), .. } => self.ahead.extend(extents.iter().rev().cloned()),
            _ => self.ahead.push(0..entry.size()),
        }
        Ok(Some(entry))
    }
}

impl Members for Reader {
    fn go_to(&mut self, position: u32) -> Result<Entry> {
        loop {
            let entry = self.next()?.context("it changed while it was read")?;
            if self.position == position {
                return Ok(entry);
            }
        }
    }

    fn read_at(&mut self, buf: &mut [u8], offset: u64) -> Result<()> {
        let (end, mut filled) = (offset + buf.len() as u64, 0);
        while let Some(run) = self.ahead.last_mut().filter(|run| run.start < end) {
            let start = offset.clamp(run.start, run.end);
            self.stream.skip(start - run.start)?;
            run.start = run.end.min(end);
            if start < run.start {
                let place = (start - offset) as usize..(run.start - offset) as usize;
                buf[filled..place.start].fill(0);
                filled = place.end;
                self.stream.read(&mut buf[place])?;
            }
            self.ahead.pop_if(|run| run.is_empty());
        }
        buf[filled..].fill(0);
        Ok(())
    }

    fn check_unchanged(&self) -> Result<()> {
        self.stamp.check(&fs_err::metadata(&self.path)?, &self.path)
    }
}
