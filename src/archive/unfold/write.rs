//! Fills files and sets their attributes, in any order and on any thread.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::fs::{self as sys, Gid, Mode, Timespec, Timestamps, Uid, XattrFlags};

use super::cursor::{Cursor, Root};
use crate::archive::entry::{CAPABILITY, DISK_BLOCK, Entry, EntryKind};
use crate::archive::error::Result;
use crate::archive::frame::Frame;
use crate::archive::walk::{Rest, Span};

/// What is set on a file or folder once nothing more is written to it.
#[derive(Clone, Copy)]
pub(super) struct Attributes {
    pub mode: u32,
    pub owner: Option<(Uid, Gid)>,
    pub mtime: u64,
}

impl Attributes {
    pub fn of(entry: &Entry, mtime: u64, root: &Root) -> Self {
        let given = root.privileged && (entry.uid, entry.gid) != (0, 0);
        // On a file of whoever unfolds it, a set-ID bit would grant what its publisher did not mean to.
        let mode = if root.privileged || entry.kind == EntryKind::Folder { entry.mode } else { entry.mode & !0o6000 };
        Self { mode, owner: given.then(|| (Uid::from_raw(entry.uid), Gid::from_raw(entry.gid))), mtime }
    }

    pub fn times(&self) -> Timestamps {
        let time = Timespec { tv_sec: self.mtime as i64, tv_nsec: 0 };
        Timestamps { last_access: Timespec { tv_sec: 0, tv_nsec: sys::UTIME_OMIT }, last_modification: time }
    }

    /// A change of owner clears set-ID bits and capabilities, so it comes first.
    pub fn set(&self, file: &File, has_mode: bool) -> io::Result<()> {
        if let Some((uid, gid)) = self.owner {
            sys::fchown(file, Some(uid), Some(gid))?;
        }
        if !has_mode {
            sys::fchmod(file, Mode::from_raw_mode(self.mode))?;
        }
        Ok(sys::futimens(file, &self.times())?)
    }
}

/// A file that runs on through frames that hold nothing else.
#[derive(Clone)]
pub(super) struct Inside {
    pub rest: Rest,
    pub place: Vec<u8>,
    pub file: Arc<File>,
}

impl Inside {
    pub fn write<'a>(self, frame: &Frame, tar: &'a [u8]) -> Write<'a> {
        Write { span: self.rest.span(frame, tar), place: self.place, file: Some(self.file) }
    }
}

/// One frame's share of a file. Without `file`, that is all of it and the file is still to be made.
pub(super) struct Write<'a> {
    pub span: Span<'a>,
    pub place: Vec<u8>,
    pub file: Option<Arc<File>>,
}

impl Write<'_> {
    pub fn perform(self, cursor: &mut Cursor) -> Result<()> {
        let (Self { span, place, file }, root) = (self, cursor.root);
        let attributes = Attributes::of(&span.entry, span.mtime, root);
        let finish = |file: File, has_mode| finish(&file, &span.entry, attributes, has_mode, root);
        let outcome = match file {
            // Whichever thread writes last finishes the file.
            Some(file) => {
                fill(&file, &span).and_then(|()| Arc::into_inner(file).map_or(Ok(()), |file| finish(file, false)))
            }
            // Its folder is closed to others until the end, so it can have its mode from the start.
            None => {
                let (file, has_mode) = cursor.create(&place, attributes.mode)?;
                fill(&file, &span).and_then(|()| finish(file, has_mode))
            }
        };
        outcome.map_err(|source| root.error(&place, source))
    }
}

fn fill(file: &File, span: &Span) -> io::Result<()> {
    match span.entry.extents() {
        Some(_) => span.runs().try_for_each(|(offset, data)| write_sparsely(file, data, offset)),
        None => file.write_all_at(span.data, span.stored.start),
    }
}

fn finish(file: &File, entry: &Entry, attributes: Attributes, has_mode: bool, root: &Root) -> io::Result<()> {
    if entry.extents().is_some() {
        file.set_len(entry.size())?;
    }
    attributes.set(file, has_mode)?;
    if root.privileged && !entry.capability.is_empty() {
        sys::fsetxattr(file, CAPABILITY, &entry.capability, XattrFlags::empty())?;
    }
    Ok(())
}

/// Leaves out blocks of zeros: the holes that were too small for the map.
fn write_sparsely(file: &File, data: &[u8], offset: u64) -> io::Result<()> {
    const BLOCK: usize = DISK_BLOCK as usize;
    let mut start = 0;
    let zeros = data.chunks(BLOCK).enumerate().filter(|(_, block)| *block == [0; BLOCK]);
    for end in zeros.map(|(number, _)| number * BLOCK).chain([data.len()]) {
        file.write_all_at(&data[start..end], offset + start as u64)?;
        start = end + BLOCK;
    }
    Ok(())
}
