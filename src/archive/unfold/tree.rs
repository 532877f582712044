//! Makes the files, folders and links, and remembers enough to take them away again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use rustix::fs::{self as sys, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::cursor::{Cursor, Root};
use super::selection::Selection;
use super::write::{Attributes, Inside, Output, Write};
use crate::archive::entry::{EntryKind, split};
use crate::archive::error::Result;
use crate::archive::thread_pool;
use crate::archive::walk::{Rest, Span};

/// A file's place, and its handle if it has been made.
type Target = (Vec<u8>, Option<Arc<Output>>);

type Folder = (Box<[u8]>, Attributes);

/// What must happen in the order of the tar.
pub(super) struct Tree<'a> {
    pub selection: Selection,
    root: &'a Root<'a>,
    /// Folders that were there before.
    foreign: BTreeSet<Vec<u8>>,
    /// What was made directly in those.
    tops: Vec<Vec<u8>>,
    folders: Vec<Folder>,
    /// Each link's place and its file's. They wait, since another thread may not have made the file yet.
    hard_links: Vec<[Box<[u8]>; 2]>,
    /// The file that runs on into the next frame.
    writing: Option<(Vec<u8>, Arc<Output>)>,
}

impl<'a> Tree<'a> {
    pub fn new(root: &'a Root<'a>) -> Self {
        let (selection, foreign) = (Selection::default(), [Vec::new()].into());
        Self { selection, root, foreign, tops: Vec::new(), folders: Vec::new(), hard_links: Vec::new(), writing: None }
    }

    /// The file that `rest` belongs to, if that is wanted.
    pub fn inside(&self, rest: Rest) -> Option<Inside> {
        self.writing.clone().map(|(place, file)| Inside { rest, place, file })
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
        let Some(place) = self.selection.place(part, &span.entry) else { return Ok(None) };
        let attributes = Attributes::of(&span.entry, span.mtime, self.root);
        if span.entry.path.is_empty() {
            for slash in memchr::memchr_iter(b'/', &place) {
                self.make_folder(&place[..slash], Attributes { mode: 0o755, owner: None, ..attributes }, cursor)?;
            }
        }
        match &span.entry.kind {
            EntryKind::Folder => self.make_folder(&place, attributes, cursor)?,
            EntryKind::Symlink(to) => {
                cursor.at(&place, |folder, name| Ok(sys::symlinkat(&to[..], folder, name)?))?;
                self.made(&place);
                cursor.at(&place, |folder, name| {
                    if let Some((uid, gid)) = attributes.owner {
                        sys::chownat(folder, name, Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW)?;
                    }
                    Ok(sys::utimensat(folder, name, &attributes.times(), AtFlags::SYMLINK_NOFOLLOW)?)
                })?;
            }
            EntryKind::HardLink(to) => {
                let target = self.selection.target(part, to, &place);
                self.hard_links.extend(target.map(|target| [place.into(), target.into()]));
            }
            EntryKind::File { .. } if span.last && !self.foreign.contains(split(&place).0) => {
                return Ok(Some((place, None)));
            }
            EntryKind::File { .. } => {
                let file = Output::create(&place, &span.entry, 0o600, cursor)?;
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

    /// Makes the hard links, and then gives the folders their modes.
    pub fn finish(&mut self) -> Result<()> {
        let (mut cursor, mut other) = (Cursor::new(self.root), Cursor::new(self.root));
        for [place, target] in std::mem::take(&mut self.hard_links) {
            if let Some(earlier) = self.root.earlier {
                cursor.at(&target, |folder, name| earlier.unlink(folder, name))?;
            }
            let (from, old) = split(&target);
            cursor.at(&place, |to, new| Ok(sys::linkat(other.enter(from)?, old, to, new, AtFlags::empty())?))?;
            self.made(&place);
        }
        // A folder that could let others in, or shut this process out, waits for all below it. The rest need no order.
        let waits = |(place, attributes): &&Folder| {
            self.foreign.contains(split(place).0) || attributes.mode & 0o100 == 0 || attributes.owner.is_some()
        };
        let batches: Vec<_> = self.folders.chunks(256).collect();
        let next = AtomicUsize::new(0);
        let work = || {
            let mut cursor = Cursor::new(self.root);
            while let Some((_, batch)) = thread_pool::next_item(&batches, &next) {
                batch.iter().filter(|folder| !waits(folder)).try_for_each(|folder| close(folder, &mut cursor))?;
            }
            Ok(())
        };
        thread_pool::run(thread_pool::size(batches.len()), || {}, work)?;
        self.folders.iter().rev().filter(waits).try_for_each(|folder| close(folder, &mut cursor))
    }

    /// Removes all that was made.
    pub fn remove(self) {
        for place in &self.tops {
            // The failure that led here is the one to report.
            let _ = crate::fsx::remove(&self.root.path_of(place));
        }
    }
}

fn close((place, attributes): &Folder, cursor: &mut Cursor) -> Result<()> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    cursor.at(place, |folder, name| attributes.set(&sys::openat(folder, name, flags, Mode::empty())?.into(), false))
}
