//! Finds a file's holes from its content, so that a copy that lost or gained holes packs to the same bytes.

use std::fs::Metadata;
use std::path::Path;

use anyhow::{Context, Result};
use fs_err::os::unix::fs::FileExt;
use rustix::fs::SeekFrom;
use rustix::io::Errno;

use crate::archive::entry::{DISK_BLOCK, EntryKind, Extent};
use crate::archive::limits;

/// The shortest run of zeros that becomes a hole. Looking at one block in each such stretch finds them all.
const HOLE_BYTES: u64 = 64 << 10;

/// Describes a regular file.
pub(super) fn file(path: &Path, meta: &Metadata) -> Result<EntryKind> {
    let size = meta.len();
    if !(HOLE_BYTES..=limits::FILE_BYTES).contains(&size) {
        return Ok(EntryKind::File { size, extents: None });
    }
    let mut scan = Scan { file: fs_err::File::open(path)?, size, buffer: vec![0; HOLE_BYTES as usize] };
    let extents = scan.extents().with_context(|| format!("cannot read {}, or it changed meanwhile", path.display()))?;
    Ok(EntryKind::File { size, extents: Some(extents) })
}

/// Gives any ascending map the form that is stored: in whole blocks, within the limit, and none at all without a hole.
pub(super) fn normalize(extents: Vec<Extent>, size: u64) -> Option<Vec<Extent>> {
    let widen = |run: Extent| run.start - run.start % DISK_BLOCK..run.end.next_multiple_of(DISK_BLOCK).min(size);
    let mut extents: Vec<_> = extents.into_iter().filter(|run| !run.is_empty()).map(widen).collect();
    let mut gap = HOLE_BYTES;
    loop {
        extents.dedup_by(|later, earlier| {
            let close = later.start < earlier.end + gap;
            earlier.end = if close { later.end } else { earlier.end };
            close
        });
        if extents.len() <= limits::EXTENTS {
            return (size > 0 && extents.first() != Some(&(0..size))).then_some(extents);
        }
        gap *= 2;
    }
}

struct Scan {
    file: fs_err::File,
    size: u64,
    buffer: Vec<u8>,
}

impl Scan {
    fn extents(&mut self) -> Result<Vec<Extent>> {
        let (mut extents, mut start, mut probe) = (Vec::new(), 0, 0);
        while probe < self.size {
            // Nearly every block of data shows that in its first bytes.
            if self.read(probe, 256)?.iter().any(|byte| *byte != 0) {
                probe += HOLE_BYTES;
                continue;
            }
            let end = self.end_of_zeros(probe)?;
            let before = probe.min(HOLE_BYTES);
            let blocks = self.read(probe - before, before)?.rchunks(DISK_BLOCK as usize);
            let hole = probe - blocks.take_while(|block| is_zero(block)).count() as u64 * DISK_BLOCK..end;
            if hole.end - hole.start >= HOLE_BYTES {
                extents.push(start..hole.start);
                start = hole.end;
            }
            probe = (end + 1).next_multiple_of(HOLE_BYTES);
        }
        extents.push(start..self.size);
        Ok(extents)
    }

    /// The first block from `offset` on that is not all zeros, or the end of the file.
    fn end_of_zeros(&mut self, mut offset: u64) -> Result<u64> {
        while offset < self.size {
            offset = match rustix::fs::seek(self.file.file(), SeekFrom::Data(offset)) {
                Ok(data) if data < self.size => data - data % DISK_BLOCK,
                Ok(_) | Err(Errno::NXIO) => break,
                Err(Errno::INVAL) => offset,
                Err(error) => return Err(error.into()),
            };
            match self.read(offset, HOLE_BYTES)?.chunks(DISK_BLOCK as usize).position(|block| !is_zero(block)) {
                Some(blocks) => return Ok(offset + blocks as u64 * DISK_BLOCK),
                None => offset += HOLE_BYTES,
            }
        }
        Ok(self.size)
    }

    fn read(&mut self, offset: u64, length: u64) -> Result<&[u8]> {
        let bytes = &mut self.buffer[..length.min(self.size - offset) as usize];
        self.file.read_exact_at(bytes, offset)?;
        Ok(bytes)
    }
}

fn is_zero(block: &[u8]) -> bool {
    *block == [0; DISK_BLOCK as usize][..block.len()]
}
