//! Copying what a file holds, with its holes.

use std::collections::HashMap;
use std::fs::File;
use std::io::{ErrorKind, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::Result;
use rustix::fs::{self as sys, FallocateFlags, Mode, OFlags, SeekFrom};
use rustix::io::Errno;

use super::handle::Dir;

/// Two files are compared, and one is rewritten, in pieces of this size.
const PIECE: u64 = 64 << 10;

/// Fills the empty file `to`: by a reflink where the file system has them, and else with all but the holes.
pub(super) fn fill(mut from: &File, mut to: &File, size: u64) -> Result<()> {
    if size == 0 || sys::ioctl_ficlone(to, from).is_ok() {
        return Ok(());
    }
    let mut done = 0;
    while let Some(data) = next_data(from, done..size)? {
        from.seek(std::io::SeekFrom::Start(data.start))?;
        to.seek(std::io::SeekFrom::Start(data.start))?;
        std::io::copy(&mut from.take(data.end - data.start), &mut to)?;
        done = data.end;
    }
    Ok(to.set_len(size)?)
}

/// Brings an earlier copy up to date. It writes only what differs, so little has to be flushed afterwards.
pub(super) fn update(from: &File, to: &File, size: u64) -> Result<()> {
    to.set_len(size)?;
    if size == 0 || sys::ioctl_ficlone(to, from).is_ok() {
        return Ok(());
    }
    let [mut wanted, mut found] = [(); 2].map(|()| vec![0; PIECE.min(size) as usize]);
    let mut done = 0;
    while done < size {
        let data = next_data(from, done..size)?.unwrap_or(size..size);
        if data.start > done {
            sys::fallocate(to, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, done, data.start - done)?;
        }
        for offset in data.clone().step_by(PIECE as usize) {
            let length = PIECE.min(data.end - offset) as usize;
            let (wanted, found) = (&mut wanted[..length], &mut found[..length]);
            from.read_exact_at(wanted, offset)?;
            to.read_exact_at(found, offset)?;
            if wanted != found {
                to.write_all_at(wanted, offset)?;
            }
        }
        done = data.end;
    }
    Ok(())
}

/// The first stretch of `within` that is no hole.
fn next_data(file: &File, within: Range<u64>) -> Result<Option<Range<u64>>> {
    if within.is_empty() {
        return Ok(None);
    }
    match sys::seek(file, SeekFrom::Data(within.start)) {
        Ok(start) if start < within.end => Ok(Some(start..sys::seek(file, SeekFrom::Hole(start))?.min(within.end))),
        Ok(_) | Err(Errno::NXIO) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Whether a copy from one folder into the other is a reflink. The files that it tries this with have no names.
pub fn has_reflinks(from: &Dir, to: &Dir) -> bool {
    let file = |folder| sys::openat(folder, ".", OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, Mode::RUSR);
    file(from).and_then(|from| sys::ioctl_ficlone(file(to)?, from)).is_ok()
}

/// The answers of [`has_reflinks`] for one destination, by the device that is copied from.
#[derive(Default)]
pub struct Reflinks(HashMap<u64, bool>);

impl Reflinks {
    pub fn are_possible(&mut self, from: &Dir, to: &Dir) -> bool {
        *self.0.entry(from.stat.id.0).or_insert_with(|| has_reflinks(from, to))
    }
}

/// Whether a write failed for lack of space or quota.
pub fn is_out_of_room(error: &anyhow::Error) -> bool {
    let kind = error.chain().find_map(|cause| {
        cause
            .downcast_ref::<std::io::Error>()
            .map(std::io::Error::kind)
            .or(cause.downcast_ref().map(|it: &Errno| it.kind()))
    });
    matches!(kind, Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
}
