//! The list of a release's files, by which damage is found, and the files' times.
//!
//! It is a JSON array of pairs, which is read and written one pair at a time, since a release may have millions.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, FileType, Timespec, Timestamps};
use serde::Deserialize;

use crate::dir::{self, Dir, Stat};
use crate::fsx;
use crate::text::Bytes;

/// Mode, size and time of the last write; for anything but a file, the mode alone. The app's own files have none.
type Mark = Option<(u32, u64, i64, i64)>;
type Listed = (Bytes, Mark);

pub(super) struct FileList {
    /// The release.
    folder: PathBuf,
}

impl FileList {
    /// Where the list of the release in `folder` lies.
    pub fn path(folder: &Path) -> PathBuf {
        folder.with_file_name(format!(".{}.files", folder.file_name().unwrap_or_default().display()))
    }

    /// Lists the release as it is now. It counts as whole from then on.
    pub fn create(folder: &Path) -> Result<()> {
        Self { folder: folder.to_owned() }.replace(|add| {
            dir::walk_ahead(&Dir::open(folder)?, |step| {
                let name = || Bytes::from(step.path.as_os_str().as_encoded_bytes().to_vec());
                step.left.is_none().then(|| add((name(), mark_of(&step.entry.stat)))).transpose()?;
                Ok(true)
            })?;
            fsx::sync_all_of(folder)
        })
    }

    /// `None` unless the release has a list that can be read to its end.
    pub fn read(folder: &Path) -> Option<Self> {
        let list = Self { folder: folder.to_owned() };
        (folder.is_dir() && list.for_each(|_| Ok(())).is_ok()).then_some(list)
    }

    fn for_each(&self, mut visit: impl FnMut(Listed) -> Result<()>) -> Result<()> {
        let mut file = BufReader::new(fs_err::File::open(Self::path(&self.folder))?);
        // Each pair comes after `[` or `,`, and starts with `[`.
        loop {
            match std::io::Read::bytes(&mut file).next().context("the list of files is cut short")?? {
                b']' => return Ok(()),
                _ if file.fill_buf()?.starts_with(b"]") => {}
                _ => visit(Listed::deserialize(&mut serde_json::Deserializer::from_reader(&mut file))?)?,
            }
        }
    }

    /// The new list takes the old one's place only if `fill` succeeds.
    fn replace(&self, fill: impl FnOnce(&mut dyn FnMut(Listed) -> Result<()>) -> Result<()>) -> Result<()> {
        fsx::replace_with(&Self::path(&self.folder), 0o644, |file| {
            let (mut out, mut comma) = (BufWriter::with_capacity(1 << 16, file), "");
            out.write_all(b"[")?;
            fill(&mut |listed| {
                out.write_all(std::mem::replace(&mut comma, ",").as_bytes())?;
                Ok(serde_json::to_writer(&mut out, &listed)?)
            })?;
            out.write_all(b"]")?;
            Ok(out.flush()?)
        })
    }

    /// The first file that is changed or missing. Files that were added are no damage.
    pub fn damage(&self) -> Result<Option<PathBuf>> {
        let (mut files, mut first) = (Files::open(&self.folder)?, None);
        self.for_each(|listed| {
            first = first.take().or_else(|| files.has_changed(&listed).then_some(listed.0));
            Ok(())
        })?;
        Ok(first.map(|name| self.folder.join(path_of(&name))))
    }

    /// Takes the files that have changed for the app's own, so that no change to them is damage.
    /// A list that cannot be read is left for a repair.
    pub fn release_changed(folder: &Path) -> Result<()> {
        let list = Self { folder: folder.to_owned() };
        let Ok(Some(_)) = list.damage() else { return Ok(()) };
        let mut files = Files::open(folder)?;
        list.replace(|add| {
            list.for_each(|listed| add(if files.has_changed(&listed) { (listed.0, None) } else { listed }))
        })
    }

    /// The time of its newest regular file, in seconds.
    fn newest(&self) -> Result<Option<i64>> {
        let mut newest = None;
        self.for_each(|(_, mark)| {
            newest = newest.max(mark.filter(is_file).map(|(_, _, seconds, _)| seconds));
            Ok(())
        })?;
        Ok(newest)
    }

    /// Makes every file newer than those of `other`, unless it is, or is a hard link to the file that it replaces. A
    /// damaged file stays damaged.
    pub fn date_after(self, other: &Self) -> Result<()> {
        let Some(time) = other.newest()?.map(|newest| newest + 1) else { return Ok(()) };
        let inode = |folder: &Path, name: &Path| Some(folder.join(name).symlink_metadata().ok()?.ino());
        let is_shared =
            |name: &Path| inode(&self.folder, name).is_some_and(|own| inode(&other.folder, name) == Some(own));
        let mut older = BTreeMap::<PathBuf, Mark>::new();
        self.for_each(|(name, mark)| {
            let is_older = mark.is_some_and(|mark| is_file(&mark) && mark.2 < time) && !is_shared(path_of(&name));
            older.extend(is_older.then(|| (path_of(&name).to_owned(), mark)));
            Ok(())
        })?;
        if older.is_empty() {
            return Ok(());
        }
        // The list is written first, so a full disk changes nothing, and renamed last, so this can be repeated.
        self.replace(|add| {
            self.for_each(|(name, mark)| {
                let dated =
                    mark.filter(|_| older.contains_key(path_of(&name))).map(|(mode, size, ..)| (mode, size, time, 0));
                add((name, dated.or(mark)))
            })?;
            set_times(&self.folder, time, |step| older.get(step.path) == Some(&mark_of(&step.entry.stat)))?;
            fsx::sync_all_of(&self.folder)
        })
    }
}

/// Gives the regular files in `folder` that are `wanted` this time, in seconds.
pub(super) fn set_times(folder: &Path, time: i64, wanted: impl Fn(&dir::Step) -> bool) -> Result<()> {
    let time = Timespec { tv_sec: time, tv_nsec: 0 };
    let times = Timestamps { last_access: time, last_modification: time };
    dir::walk(&Dir::open(folder)?, |step| {
        if !step.entry.is_mount && step.entry.stat.kind() == FileType::RegularFile && wanted(&step) {
            rustix::fs::utimensat(step.parent, &step.entry.name, &times, AtFlags::SYMLINK_NOFOLLOW)
                .with_context(|| format!("cannot set the time of {}", dir::shown(&folder.join(step.path))))?;
        }
        Ok(!step.entry.is_mount)
    })
}

/// A release's files as they are now.
struct Files {
    root: Dir,
    /// The last folder that was looked into, by its path from the root.
    last: Option<(PathBuf, Dir)>,
}

impl Files {
    fn open(folder: &Path) -> Result<Self> {
        Ok(Self { root: Dir::open(folder)?, last: None })
    }

    fn has_changed(&mut self, (name, was): &Listed) -> bool {
        // Python writes its cache anew whenever it first imports a module.
        was.is_some() && self.mark(path_of(name)) != *was && !path_of(name).iter().any(|name| name == "__pycache__")
    }

    fn mark(&mut self, path: &Path) -> Mark {
        let (parent, name) = (path.parent()?, path.file_name()?);
        if self.last.as_ref().is_none_or(|(last, _)| last.as_os_str() != parent.as_os_str()) {
            // The whole path may be too long for the kernel.
            let folder = Dir::open(&self.root.path().join(parent)).ok().or_else(|| self.root.descend(parent).ok()?);
            self.last = folder.map(|folder| (parent.to_owned(), folder));
        }
        mark_of(&self.last.as_ref()?.1.entry(name).ok()??.stat)
    }
}

fn path_of(name: &Bytes) -> &Path {
    Path::new(OsStr::from_bytes(name.as_ref()))
}

fn is_file(mark: &(u32, u64, i64, i64)) -> bool {
    FileType::from_raw_mode(mark.0) == FileType::RegularFile
}

fn mark_of(stat: &Stat) -> Mark {
    let Stat { mode, size, modified, .. } = *stat;
    Some(if stat.kind() == FileType::RegularFile {
        (mode, size, modified.tv_sec, modified.tv_nsec)
    } else {
        (mode, 0, 0, 0)
    })
}
