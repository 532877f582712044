//! Makes the files, folders and links, and remembers enough to take them away again.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::fs::{self as sys, AtFlags, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;

use super::choice::Choice;
use super::cursor::{Cursor, Root};
use crate::archive::entry::{CAPABILITY, DISK_BLOCK, split};
use crate::archive::walk::Span;
use crate::archive::{Entry, Kind, Result};

/// What is set on a file or folder once nothing more is written to it.
#[derive(Clone, Copy)]
struct Attributes {
    mode: u32,
    owner: Option<(Uid, Gid)>,
    mtime: u64,
}

impl Attributes {
    fn of(entry: &Entry, mtime: u64, root: &Root) -> Self {
        let given = root.privileged && (entry.uid, entry.gid) != (0, 0);
        // On a file of whoever unfolds it, a set-ID bit would grant what its publisher did not mean to.
        let mode = if root.privileged || entry.kind == Kind::Folder { entry.mode } else { entry.mode & !0o6000 };
        Self { mode, owner: given.then(|| (Uid::from_raw(entry.uid), Gid::from_raw(entry.gid))), mtime }
    }

    fn times(&self) -> Timestamps {
        let time = Timespec { tv_sec: self.mtime as i64, tv_nsec: 0 };
        Timestamps { last_access: Timespec { tv_sec: 0, tv_nsec: sys::UTIME_OMIT }, last_modification: time }
    }

    /// A change of owner clears set-ID bits and capabilities, so it comes first.
    fn set(&self, file: &File, has_mode: bool) -> io::Result<()> {
        if let Some((uid, gid)) = self.owner {
            sys::fchown(file, Some(uid), Some(gid))?;
        }
        if !has_mode {
            sys::fchmod(file, Mode::from_raw_mode(self.mode))?;
        }
        Ok(sys::futimens(file, &self.times())?)
    }
}

/// A file's place, and its handle if it has been made.
type Target = (Vec<u8>, Option<Arc<File>>);

/// What must happen in the order of the tar.
pub(super) struct Tree<'a> {
    pub choice: Choice,
    root: &'a Root,
    /// Folders that were there before.
    foreign: BTreeSet<Vec<u8>>,
    /// What was made directly in those.
    tops: Vec<Vec<u8>>,
    folders: Vec<(Box<[u8]>, Attributes)>,
    /// Each link's place and its file's. They wait, since another thread may not have made the file yet.
    hard_links: Vec<[Box<[u8]>; 2]>,
    /// The file that runs on into the next frame.
    writing: Option<(Vec<u8>, Arc<File>)>,
}

impl<'a> Tree<'a> {
    pub fn new(root: &'a Root, choice: Choice) -> Self {
        let foreign = [Vec::new()].into();
        Self { choice, root, foreign, tops: Vec::new(), folders: Vec::new(), hard_links: Vec::new(), writing: None }
    }

    pub fn is_writing(&self) -> bool {
        self.writing.is_some()
    }

    /// Makes a frame's folders and symbolic links, and returns the writes that need no order.
    pub fn place<'b>(&mut self, part: usize, spans: Vec<Span<'b>>, cursor: &mut Cursor) -> Result<Vec<Write<'b>>> {
        let mut writes = Vec::with_capacity(spans.len());
        for span in spans {
            let target = match self.writing.take() {
                Some((place, file)) => Some((place, Some(file))),
                None if span.first() => self.begin(part, &span, cursor)?,
                None => None,
            };
            if let Some((place, file)) = target {
                self.writing = file.as_ref().filter(|_| !span.last).map(|file| (place.clone(), file.clone()));
                writes.push(Write { span, place, file });
            }
        }
        Ok(writes)
    }

    fn begin(&mut self, part: usize, span: &Span, cursor: &mut Cursor) -> Result<Option<Target>> {
        let Some(place) = self.choice.place(part, &span.entry) else { return Ok(None) };
        let attributes = Attributes::of(&span.entry, span.mtime, self.root);
        if span.entry.path.is_empty() {
            for slash in memchr::memchr_iter(b'/', &place) {
                self.make_folder(&place[..slash], Attributes { mode: 0o755, owner: None, ..attributes }, cursor)?;
            }
        }
        match &span.entry.kind {
            Kind::Folder => self.make_folder(&place, attributes, cursor)?,
            Kind::Symlink(to) => {
                cursor.at(&place, |folder, name| Ok(sys::symlinkat(&to[..], folder, name)?))?;
                self.made(&place);
                cursor.at(&place, |folder, name| {
                    if let Some((uid, gid)) = attributes.owner {
                        sys::chownat(folder, name, Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW)?;
                    }
                    Ok(sys::utimensat(folder, name, &attributes.times(), AtFlags::SYMLINK_NOFOLLOW)?)
                })?;
            }
            Kind::HardLink(to) => {
                let target = self.choice.target(part, to, &place);
                self.hard_links.extend(target.map(|target| [place.into(), target.into()]));
            }
            Kind::File { .. } if span.last && !self.foreign.contains(split(&place).0) => {
                return Ok(Some((place, None)));
            }
            Kind::File { .. } => {
                let (file, _) = cursor.create(&place, 0o600)?;
                self.made(&place);
                return Ok(Some((place, Some(Arc::new(file)))));
            }
        }
        Ok(None)
    }

    fn make_folder(&mut self, place: &[u8], attributes: Attributes, cursor: &mut Cursor) -> Result<()> {
        let is_new = cursor.at(place, |folder, name| match sys::mkdirat(folder, name, Mode::RWXU) {
            Err(Errno::EXIST) => match sys::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)? {
                stat if FileType::from_raw_mode(stat.st_mode).is_dir() => Ok(false),
                _ => Err(Errno::EXIST.into()),
            },
            made => Ok(made.map(|()| true)?),
        })?;
        if is_new {
            self.made(place);
            self.folders.push((place.into(), attributes));
        } else {
            self.foreign.insert(place.to_vec());
        }
        Ok(())
    }

    fn made(&mut self, place: &[u8]) {
        if self.foreign.contains(split(place).0) {
            self.tops.push(place.to_vec());
        }
    }

    /// Makes the hard links, and then gives the folders their modes, innermost first.
    pub fn finish(&mut self) -> Result<()> {
        let (mut cursor, mut other) = (Cursor::new(self.root), Cursor::new(self.root));
        for [place, target] in std::mem::take(&mut self.hard_links) {
            let (from, old) = split(&target);
            cursor.at(&place, |to, new| Ok(sys::linkat(other.enter(from)?, old, to, new, AtFlags::empty())?))?;
            self.made(&place);
        }
        self.folders.iter().rev().try_for_each(|(place, attributes)| {
            let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            cursor.at(place, |folder, name| {
                attributes.set(&sys::openat(folder, name, flags, Mode::empty())?.into(), false)
            })
        })
    }

    /// Removes all that was made.
    pub fn remove(self) {
        for place in &self.tops {
            // The failure that led here is the one to report.
            let _ = crate::fsx::remove(&self.root.path_of(place));
        }
    }
}

/// One frame's share of a file. Without `file`, that is all of it and the file is still to be made.
pub(super) struct Write<'a> {
    span: Span<'a>,
    place: Vec<u8>,
    file: Option<Arc<File>>,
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
