//! Copying a tree exactly: holes, hard links, special files and attributes.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{self as sys, AtFlags, FileType, Mode, OFlags, SeekFrom};
use rustix::io::Errno;

use super::attributes::{copy_attributes, copy_attributes_at};
use super::handle::{Dir, Entry, stat_at};
use super::walk::{Cursor, Step, walk};

/// Copies what `wanted` picks in `from` into the empty folder `to`, which nobody else can reach.
///
/// A mount is entered if it is picked. One that is not leaves an empty mount point in the copy.
pub fn copy(from: &Dir, to: &Dir, wanted: impl Fn(&Step) -> bool) -> Result<()> {
    let mut cursor = Cursor::new(to)?;
    let mut first_names = HashMap::<(u64, u64), PathBuf>::new();
    let mut visit = |step: &Step| {
        let (Step { parent, entry, path, left }, name) = (*step, &step.entry.name);
        if let Some(left) = left {
            copy_attributes(left, &entry.stat, cursor.up()?)?;
        } else if !wanted(step) {
            match entry.stat.kind() {
                _ if !entry.is_mount => {}
                FileType::Directory | FileType::Unknown => drop(cursor.here.make(name)?),
                _ => drop(create(&cursor.here, entry)?),
            }
        } else if entry.stat.is_dir() {
            cursor.down(cursor.here.make(name)?);
            return Ok(true);
        } else if let Some(first) = first_names.get(&entry.stat.id) {
            let folder = to.descend(first.parent().unwrap_or(Path::new("")))?.context("its first name is gone")?;
            sys::linkat(folder, first.file_name().unwrap_or_default(), &cursor.here, name, AtFlags::empty())?;
        } else {
            copy_entry(parent, entry, &cursor.here)?;
            first_names.extend((entry.stat.links > 1).then(|| (entry.stat.id, path.to_owned())));
        }
        anyhow::Ok(false)
    };
    walk(from, |step| visit(&step).with_context(|| step.parent.failed("copy", &step.entry.name)))?;
    copy_attributes(from, &from.stat, to).with_context(|| from.failed("copy", ""))
}

fn copy_entry(from: &Dir, entry: &Entry, to: &Dir) -> Result<()> {
    let Entry { name, stat, .. } = entry;
    match stat.kind() {
        FileType::RegularFile => {
            // It cannot block, even if a FIFO has just taken the file's place.
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
            let original = File::from(sys::openat(from, name, flags, Mode::empty())?);
            let (opened, _) = stat_at(original.as_fd(), "".as_ref())?;
            ensure!((opened.id, opened.kind()) == (stat.id, stat.kind()), "it was replaced while it was read");
            let copy = create(to, entry)?;
            copy_content(&original, &copy, opened.size)?;
            return copy_attributes(original, &opened, copy);
        }
        FileType::Symlink => sys::symlinkat(sys::readlinkat(from, name, Vec::new())?, to, name)?,
        special => sys::mknodat(to, name, special, Mode::RUSR | Mode::WUSR, stat.device)?,
    }
    copy_attributes_at(from, name, stat, to)
}

fn create(folder: &Dir, entry: &Entry) -> Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    Ok(sys::openat(folder, &entry.name, flags, Mode::RUSR | Mode::WUSR)?.into())
}

/// A reflink where the file system has them, and else all but the holes.
fn copy_content(mut from: &File, mut to: &File, size: u64) -> Result<()> {
    if size == 0 || sys::ioctl_ficlone(to, from).is_ok() {
        return Ok(());
    }
    let mut end = 0;
    while end < size {
        let start = match sys::seek(from, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => break,
            start => start?,
        };
        end = sys::seek(from, SeekFrom::Hole(start))?;
        from.seek(std::io::SeekFrom::Start(start))?;
        to.seek(std::io::SeekFrom::Start(start))?;
        std::io::copy(&mut from.take(end - start), &mut to)?;
    }
    Ok(to.set_len(size)?)
}
