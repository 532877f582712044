//! Fills files and sets their attributes, in any order and on any thread.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::fs::{self as sys, Gid, Mode, Timespec, Timestamps, Uid, XattrFlags};

use super::cursor::{Cursor, Root};
use super::earlier::{self, Base};
use crate::archive::entry::{CAPABILITY, DISK_BLOCK, Entry, EntryKind};
use crate::archive::error::Result;
use crate::archive::frame::Frame;
use crate::archive::thread_pool::lock;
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
        let mtime = root.time.filter(|_| matches!(entry.kind, EntryKind::File { .. })).unwrap_or(mtime);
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

/// A file that is being filled.
pub(super) struct Output {
    file: File,
    /// It was made with its final mode.
    has_mode: bool,
    base: Option<Base>,
}

impl Output {
    pub fn create(place: &[u8], entry: &Entry, mode: u32, cursor: &mut Cursor) -> Result<Self> {
        let (file, has_mode) = cursor.create(place, mode)?;
        let in_part = place.splitn(2, |byte| *byte == b'/').nth(1).unwrap_or_default();
        let base = cursor.root.earlier.map_or(Ok(None), |earlier| earlier.base_for(in_part, entry, &file));
        let base = base.map_err(|source| cursor.root.error(place, source))?;
        Ok(Self { file, has_mode: has_mode && mode == entry.mode, base })
    }

    fn fill(&self, span: &Span) -> io::Result<()> {
        let file = &self.file;
        match &self.base {
            Some(Base::Reflink) if earlier::holds(file, span) => Ok(()),
            Some(Base::Reflink) => span.runs().try_for_each(|(offset, data)| file.write_all_at(data, offset)),
            Some(Base::Link(old, unwritten)) if earlier::holds(old, span) => {
                lock(unwritten).extend(span.runs().map(|(offset, data)| offset..offset + data.len() as u64));
                Ok(())
            }
            _ => match span.entry.extents() {
                Some(_) => span.runs().try_for_each(|(offset, data)| write_sparsely(file, data, offset)),
                None => file.write_all_at(span.data, span.stored.start),
            },
        }
    }

    fn finish(self, place: &[u8], entry: &Entry, attributes: Attributes, cursor: &mut Cursor) -> io::Result<()> {
        let (mut file, root) = (&self.file, cursor.root);
        if let Some((Base::Link(old, unwritten), earlier)) = self.base.as_ref().zip(root.earlier) {
            let (mut old, unwritten) = (old, lock(unwritten));
            let is_same = unwritten.iter().map(|run| run.end - run.start).sum::<u64>() == entry.stored();
            if is_same && cursor.at(place, |folder, name| earlier.link(old, folder, name)).is_ok() {
                return Ok(());
            }
            for run in unwritten.iter() {
                old.seek(SeekFrom::Start(run.start))?;
                file.seek(SeekFrom::Start(run.start))?;
                if io::copy(&mut old.take(run.end - run.start), &mut file)? < run.end - run.start {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
            }
        }
        if entry.extents().is_some() {
            file.set_len(entry.size())?;
        }
        attributes.set(file, self.has_mode)?;
        if root.privileged && !entry.capability.is_empty() {
            sys::fsetxattr(file, CAPABILITY, &entry.capability, XattrFlags::empty())?;
        }
        Ok(())
    }
}

/// A file that runs on through frames that hold nothing else.
#[derive(Clone)]
pub(super) struct Inside {
    pub rest: Rest,
    pub place: Vec<u8>,
    pub file: Arc<Output>,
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
    pub file: Option<Arc<Output>>,
}

impl Write<'_> {
    pub fn perform(self, cursor: &mut Cursor) -> Result<()> {
        let (Self { span, place, file }, root) = (self, cursor.root);
        let attributes = Attributes::of(&span.entry, span.mtime, root);
        let output = match file {
            Some(output) => output,
            // Its folder is closed to others until the end, so it can have its mode from the start.
            None => Arc::new(Output::create(&place, &span.entry, attributes.mode, cursor)?),
        };
        // Whichever thread writes last finishes the file.
        let outcome = output.fill(&span).and_then(|()| {
            Arc::into_inner(output).map_or(Ok(()), |output| output.finish(&place, &span.entry, attributes, cursor))
        });
        outcome.map_err(|source| root.error(&place, source))
    }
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
