//! Copying a tree exactly: holes, hard links, special files and attributes.
//!
//! A tree that is in use can be drafted first. Finishing the draft, once the tree is at rest, copies only the difference.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{self as sys, AtFlags, FileType, Mode, OFlags};

use super::attributes::{clear_xattrs, copy_attributes, copy_attributes_at};
use super::content::{self, is_out_of_room};
use super::handle::{Dir, Entry, Stat, stat_at};
use super::remove::remove;
use super::stamps::Stamps;
use super::walk::{Cursor, Step, walk};

/// Copies what `wanted` picks in `from` into the empty folder `to`, which nobody else can reach.
///
/// A mount is entered if it is picked. One that is not leaves an empty mount point in the copy.
pub fn copy(from: &Dir, to: &Dir, wanted: impl Fn(&Step) -> bool) -> Result<()> {
    finish_copy(from, to, wanted, &mut Stamps::default())
}

/// Makes `to` a draft of such a copy, or a better one, while `from` is being written to. Says whether the pass reached
/// its end. It fails only for lack of room: whatever else it cannot copy is left to [`finish_copy`].
pub fn draft_copy(from: &Dir, to: &Dir, wanted: impl Fn(&Step) -> bool, stamps: &mut Stamps) -> Result<bool> {
    stamps.begin_pass();
    match Pass::run(from, to, &wanted, stamps, true) {
        Err(error) if is_out_of_room(&error) => Err(error),
        outcome => Ok(outcome.is_ok()),
    }
}

/// Turns a draft into an exact copy. Once this has begun, `to` is no draft any more.
pub fn finish_copy(from: &Dir, to: &Dir, wanted: impl Fn(&Step) -> bool, stamps: &mut Stamps) -> Result<()> {
    Pass::run(from, to, &wanted, stamps, false)?;
    copy_attributes(from, &from.stat, to).with_context(|| from.failed("copy", ""))
}

/// One walk through the original, which brings the copy into line with it.
struct Pass<'a> {
    to: &'a Dir,
    stamps: &'a mut Stamps,
    /// A draft has one name for each file, and its folders have no attributes yet.
    is_draft: bool,
    cursor: Cursor,
    /// What earlier passes have left in the cursor's folder, and in each folder above it.
    drafted: Vec<BTreeSet<OsString>>,
    first_names: HashMap<(u64, u64), PathBuf>,
}

impl<'a> Pass<'a> {
    fn run(
        from: &Dir,
        to: &'a Dir,
        wanted: &dyn Fn(&Step) -> bool,
        stamps: &'a mut Stamps,
        is_draft: bool,
    ) -> Result<()> {
        let drafted = vec![remove_stale(to, || from.names())?];
        let mut pass = Self { to, stamps, is_draft, cursor: Cursor::new(to)?, drafted, first_names: HashMap::new() };
        walk(from, |step| match pass.visit(&step, wanted) {
            Err(error) if is_draft && !is_out_of_room(&error) => Ok(false),
            visited => visited.with_context(|| step.parent.failed("copy", &step.entry.name)),
        })
    }

    fn visit(&mut self, step: &Step, wanted: &dyn Fn(&Step) -> bool) -> Result<bool> {
        let (Step { parent, entry, path, left, .. }, name) = (*step, &step.entry.name);
        // A folder that vanished just as it was to be entered is never left.
        while self.drafted.len() > path.iter().count() + usize::from(left.is_some()) {
            self.leave()?;
        }
        if let Some(left) = left {
            let copy = self.leave()?;
            if !self.is_draft {
                copy_attributes(left, &entry.stat, copy)?;
            }
            return Ok(false);
        }
        let (here, place) = (&self.cursor.here, self.to.path().join(path));
        let exists = self.drafted.last().is_some_and(|drafted| drafted.contains(name));
        let is_current = self.stamps.take(&place, &entry.stat) && exists;
        let clear = || if exists { remove(here, name).map(drop) } else { Ok(()) };
        if !wanted(step) {
            clear()?;
            match entry.stat.kind() {
                _ if !entry.is_mount || self.is_draft => {}
                FileType::Directory | FileType::Unknown => drop(here.make(name)?),
                _ => drop(create(here, name)?),
            }
        } else if entry.stat.is_dir() {
            let draft = if exists { here.descend(name.as_ref())? } else { None };
            let copy = draft.map_or_else(|| clear().and_then(|()| here.make(name)), Ok)?;
            self.drafted.push(remove_stale(&copy, || parent.enter(entry)?.names())?);
            self.cursor.down(copy);
            return Ok(true);
        } else if let Some(first) = self.first_names.get(&entry.stat.id) {
            clear()?;
            if !self.is_draft {
                let folder = first.parent().unwrap_or(Path::new(""));
                let folder = self.to.descend(folder)?.context("its first name is gone")?;
                sys::linkat(folder, first.file_name().unwrap_or_default(), here, name, AtFlags::empty())?;
            }
        } else {
            let gets_stamp = self.is_draft && (is_current || self.stamps.can_trust(parent, &entry.stat));
            let is_copied = is_current || (exists && update_file(parent, entry, here, name).is_ok());
            if !is_copied {
                clear()?;
                copy_entry(parent, entry, here)?;
            }
            if gets_stamp {
                self.stamps.insert(&place, &entry.stat);
            }
            self.first_names.extend((entry.stat.links > 1).then(|| (entry.stat.id, path.to_owned())));
        }
        Ok(false)
    }

    /// Gives the folder of the copy that it leaves.
    fn leave(&mut self) -> Result<Dir> {
        let left = self.cursor.up()?;
        self.drafted.pop();
        Ok(left)
    }
}

/// Removes from a folder of the copy what the original has no more. Gives the names that stay.
fn remove_stale(copy: &Dir, original: impl FnOnce() -> Result<Vec<OsString>>) -> Result<BTreeSet<OsString>> {
    let drafted = copy.names()?;
    let original = if drafted.is_empty() { Vec::new() } else { original()? };
    let (kept, stale): (BTreeSet<_>, _) = drafted.into_iter().partition(|name| original.binary_search(name).is_ok());
    stale.iter().try_for_each(|name| remove(copy, name).map(drop))?;
    Ok(kept)
}

fn copy_entry(from: &Dir, entry: &Entry, to: &Dir) -> Result<()> {
    let Entry { name, stat, .. } = entry;
    match stat.kind() {
        FileType::RegularFile => {
            return copy_file(from, entry, to, name);
        }
        FileType::Symlink => sys::symlinkat(sys::readlinkat(from, name, Vec::new())?, to, name)?,
        special => sys::mknodat(to, name, special, Mode::RUSR | Mode::WUSR, stat.device)?,
    }
    copy_attributes_at(from, name, stat, to)
}

/// Makes `name` in `to` a copy of a regular file, from the earlier copy if there is one.
pub fn mirror_file(from: &Dir, entry: &Entry, to: &Dir, name: &OsStr) -> Result<()> {
    update_file(from, entry, to, name).or_else(|_| remove(to, name).and_then(|_| copy_file(from, entry, to, name)))
}

fn copy_file(from: &Dir, entry: &Entry, to: &Dir, name: &OsStr) -> Result<()> {
    let ((original, opened), copy) = (open(from, entry, OFlags::RDONLY)?, create(to, name)?);
    content::fill(&original, &copy, opened.size)?;
    copy_attributes(original, &opened, copy)
}

/// Brings the draft of a regular file up to date where it lies.
fn update_file(from: &Dir, entry: &Entry, to: &Dir, name: &OsStr) -> Result<()> {
    let draft = to.entry(name)?.context("it has no draft")?;
    ensure!([&draft, entry].iter().all(|it| it.stat.kind() == FileType::RegularFile), "it is no regular file");
    let ((original, opened), (copy, _)) = (open(from, entry, OFlags::RDONLY)?, open(to, &draft, OFlags::RDWR)?);
    content::update(&original, &copy, opened.size)?;
    clear_xattrs(&copy)?;
    copy_attributes(original, &opened, copy)
}

pub(super) fn open(folder: &Dir, entry: &Entry, access: OFlags) -> Result<(File, Stat)> {
    // It cannot block, even if a FIFO has just taken the file's place.
    let flags = access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(sys::openat(folder, &entry.name, flags, Mode::empty())?);
    let (opened, _) = stat_at(file.as_fd(), "".as_ref())?;
    ensure!((opened.id, opened.kind()) == (entry.stat.id, entry.stat.kind()), "it was replaced while it was read");
    Ok((file, opened))
}

pub(super) fn create(folder: &Dir, name: &OsStr) -> Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    Ok(sys::openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?.into())
}
