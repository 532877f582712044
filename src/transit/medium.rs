//! Reading from media that may be short or scratched.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};

use super::error::DataLoss;
use crate::archive::Source;
use crate::event::Events;
use crate::sha256::Sha256;

/// A sector of an optical disc: the unit in which damage is found and repaired.
pub(super) const SECTOR: usize = 2048;
pub(super) const CHUNK: usize = 1 << 20;
pub(super) const CANNOT_WRITE: &str = "cannot write the result: check that its disk has room";

/// A run of another source.
pub(super) struct Window<'a>(pub &'a dyn Source, pub Range<u64>);

impl Source for Window<'_> {
    fn size(&self) -> u64 {
        self.1.end.min(self.0.size()).saturating_sub(self.1.start)
    }

    fn read_exact_at(&self, buf: &mut [u8], offset: u64) -> io::Result<()> {
        self.0.read_exact_at(buf, self.1.start + offset)
    }
}

/// Zeroes what `buf` would hold from `size` on, if it starts at `offset`, and gives the rest.
pub(super) fn before(size: u64, buf: &mut [u8], offset: u64) -> &mut [u8] {
    let (inside, beyond) = buf.split_at_mut(size.saturating_sub(offset).min(buf.len() as u64) as usize);
    beyond.fill(0);
    inside
}

/// Reads all that can be read. Each unreadable sector becomes zeros, and the first one's error is returned.
pub(super) fn salvage(source: &dyn Source, buf: &mut [u8], offset: u64) -> Option<anyhow::Error> {
    source.read_exact_at(buf, offset).err()?;
    let head = ((offset.next_multiple_of(SECTOR as u64) - offset) as usize).min(buf.len());
    let (first, rest) = buf.split_at_mut(head);
    let (mut at, mut unread) = (offset, None);
    for sector in [first].into_iter().chain(rest.chunks_mut(SECTOR)) {
        if let Err(error) = source.read_exact_at(sector, at) {
            sector.fill(0);
            unread.get_or_insert_with(|| read_error(at, error));
        }
        at += sector.len() as u64;
    }
    unread
}

/// Copies from media that may be scratched, and remembers the first read that failed.
#[derive(Default)]
pub(super) struct Salvager {
    unread: Option<anyhow::Error>,
}

impl Salvager {
    /// Copies what can be read of `source` to `out` at `to`, and gives the SHA-256 of that.
    pub fn copy(&mut self, source: &dyn Source, out: &File, to: u64, events: &Events) -> Result<[u8; 32]> {
        hash_chunks(source.size(), |chunk, offset| {
            self.unread = self.unread.take().or(salvage(source, chunk, offset));
            events.progress(chunk.len() as u64);
            out.write_all_at(chunk, to + offset).context(CANNOT_WRITE)
        })
    }

    /// Gives a loss of data the failed read as its cause, if there was one.
    pub fn explain(self, error: anyhow::Error) -> anyhow::Error {
        match self.unread {
            Some(unread) if error.is::<DataLoss>() => unread.context(DataLoss(format!("{error:#}"))),
            _ => error,
        }
    }
}

pub(super) fn sha256(source: &dyn Source) -> Result<[u8; 32]> {
    hash_chunks(source.size(), |chunk, offset| read(source, chunk, offset))
}

pub(super) fn read(source: &dyn Source, buf: &mut [u8], offset: u64) -> Result<()> {
    source.read_exact_at(buf, offset).map_err(|error| read_error(offset, error))
}

fn read_error(offset: u64, source: io::Error) -> anyhow::Error {
    crate::archive::Error::Read { offset, source }.into()
}

/// The SHA-256 of `size` bytes, which `fill` gives a chunk at a time.
pub(super) fn hash_chunks(size: u64, mut fill: impl FnMut(&mut [u8], u64) -> Result<()>) -> Result<[u8; 32]> {
    let (mut hash, mut buffer) = (Sha256::new(), vec![0; CHUNK]);
    for offset in (0..size).step_by(CHUNK) {
        let chunk = before(size, &mut buffer, offset);
        fill(chunk, offset)?;
        hash.update(chunk);
    }
    Ok(hash.finalize())
}
