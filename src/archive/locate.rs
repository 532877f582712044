//! Finds the seal, or works out what happened to a file whose seal is not where it belongs.

use std::cmp::Ordering;

use memchr::memmem;

use super::buffer::Buffer;
use super::error::{Error, Result};
use super::frame;
use super::seal::{self, SEAL_BYTES, Seal};
use super::source::{self, Source};

/// How far from the end a misplaced seal is looked for.
const REACH: u64 = 8 << 20;

impl Seal {
    /// Reads the seal at the end of `source`, whatever format it names, or says what became of it.
    pub fn read(source: &dyn Source) -> Result<Self> {
        let size = source.size();
        let mut buffer = Buffer::default();
        let tail = source::read(source, &(size.saturating_sub(SEAL_BYTES as u64)..size), &mut buffer)?;
        match Self::parse(tail) {
            Ok(seal) => Ok(seal),
            Err(error) if tail.len() == SEAL_BYTES && tail.starts_with(&seal::opening()) => Err(error),
            Err(_) => Err(explain(source)?),
        }
    }
}

/// Compares the size that the statement implies with the real one.
pub(super) fn check_size(stated: u64, size: u64) -> Result<()> {
    match size.cmp(&stated) {
        Ordering::Equal => Ok(()),
        Ordering::Less => Err(Error::Truncated { missing: Some(stated - size) }),
        Ordering::Greater => Err(Error::BytesAdded { count: size - stated, place: "before its seal" }),
    }
}

/// The best account of a file that does not end in a seal.
fn explain(source: &dyn Source) -> Result<Error> {
    let size = source.size();
    let mut buffer = Buffer::default();
    let tail = source::read(source, &(size.saturating_sub(REACH)..size), &mut buffer)?;
    if let Some(start) = memmem::rfind(tail, &seal::opening()) {
        let (found, whole) = ((tail.len() - start) as u64, SEAL_BYTES as u64);
        return Ok(match found.checked_sub(whole) {
            Some(count) => Error::BytesAdded { count, place: "after its seal" },
            None => Error::Truncated { missing: Some(whole - found) },
        });
    }
    let last = &tail[tail.len().saturating_sub(2 * SEAL_BYTES)..];
    if last.ends_with(b"\n") && memmem::find(last, seal::END.trim_end().as_bytes()).is_some() {
        let reason =
            if last.ends_with(b"\r\n") { "a transfer in text mode changed it" } else { "its start is changed" };
        return Ok(Error::BadSeal(reason.to_owned()));
    }
    let Some(end) = executable_end(source::read(source, &(0..size.min(64)), &mut buffer)?) else {
        return Ok(Error::NoSeal);
    };
    if end == size {
        return Ok(Error::Stripped);
    }
    let cut = end > size || frame::MAGIC.starts_with(source::read(source, &(end..size.min(end + 4)), &mut buffer)?);
    Ok(if cut { Error::Truncated { missing: None } } else { Error::NoSeal })
}

/// Where a 64-bit little-endian ELF file ends: linkers and `strip` put the section table last.
fn executable_end(header: &[u8]) -> Option<u64> {
    let header: &[u8; 64] = header.try_into().ok().filter(|_| header.starts_with(b"\x7fELF\x02\x01"))?;
    let short = |at: usize| u64::from(u16::from_le_bytes([header[at], header[at + 1]]));
    u64::from_le_bytes(*header[40..].first_chunk()?).checked_add(short(58) * short(60))
}
