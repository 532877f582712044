//! The list of a release's files, by which damage is found, and the files' times.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, FileType, Timespec, Timestamps};

use crate::dir::{self, Dir};
use crate::fsx;
use crate::text::Bytes;

/// Mode, size and time of the last write; for anything but a file, the mode alone. The app's own files have none.
type Mark = Option<(u32, u64, i64, i64)>;

pub(super) struct FileList {
    /// The release.
    folder: PathBuf,
    files: Vec<(Bytes, Mark)>,
}

impl FileList {
    /// Where the list of the release in `folder` lies.
    pub fn path(folder: &Path) -> PathBuf {
        folder.with_file_name(format!(".{}.files", folder.file_name().unwrap_or_default().display()))
    }

    /// Lists the release as it is now. It counts as whole from then on.
    pub fn create(folder: &Path) -> Result<()> {
        let mut files = Vec::new();
        dir::walk(&Dir::open(folder)?, |step| {
            let name = || Bytes::from(step.path.as_os_str().as_encoded_bytes().to_vec());
            files.extend(step.left.is_none().then(|| (name(), mark(&step.parent.proc_path(&step.entry.name)))));
            Ok(true)
        })?;
        fsx::sync_all_of(folder)?;
        Self { folder: folder.to_owned(), files }.save()
    }

    pub fn read(folder: &Path) -> Option<Self> {
        let files = serde_json::from_slice(&std::fs::read(Self::path(folder)).ok()?).ok()?;
        folder.is_dir().then(|| Self { folder: folder.to_owned(), files })
    }

    fn save(&self) -> Result<()> {
        fsx::write(&Self::path(&self.folder), 0o644, serde_json::to_vec(&self.files)?)
    }

    /// The first file that is changed or missing. Files that were added are no damage.
    pub fn damage(&self) -> Result<Option<PathBuf>> {
        let root = Dir::open(&self.folder)?;
        let changed = self.files.iter().find(|(name, was)| has_changed(&root, path_of(name), was));
        Ok(changed.map(|(name, _)| self.folder.join(path_of(name))))
    }

    /// Takes the files that have changed for the app's own, so that no change to them is damage.
    pub fn release_changed(mut self) -> Result<()> {
        let root = Dir::open(&self.folder)?;
        let changed = self.files.iter_mut().filter(|(name, was)| has_changed(&root, path_of(name), was));
        let released = changed.filter_map(|(_, was)| was.take()).count();
        if released > 0 { self.save() } else { Ok(()) }
    }

    /// The times of its regular files, in seconds.
    fn times(&self) -> impl Iterator<Item = i64> {
        self.files.iter().filter_map(|(_, mark)| mark.filter(is_file)).map(|(_, _, seconds, _)| seconds)
    }

    /// Makes every file newer than those of `other`, unless it is, or is a hard link to the file that it replaces. A
    /// damaged file stays damaged.
    pub fn date_after(mut self, other: &Self) -> Result<()> {
        let Some(time) = other.times().max().map(|newest| newest + 1) else { return Ok(()) };
        let inode = |folder: &Path, name: &Path| Some(folder.join(name).symlink_metadata().ok()?.ino());
        let is_shared =
            |name: &Path| inode(&self.folder, name).is_some_and(|own| inode(&other.folder, name) == Some(own));
        let mut listed = BTreeMap::<PathBuf, Mark>::new();
        for (name, mark) in &mut self.files {
            let is_older = |mark: &&mut (u32, u64, i64, i64)| is_file(mark) && mark.2 < time;
            if let Some(mark) = mark.as_mut().filter(|mark| is_older(mark) && !is_shared(path_of(name))) {
                listed.insert(path_of(name).to_owned(), Some(*mark));
                (mark.2, mark.3) = (time, 0);
            }
        }
        if listed.is_empty() {
            return Ok(());
        }
        // The list is written first, so a full disk changes nothing, and renamed last, so this can be repeated.
        fsx::replace_with(&Self::path(&self.folder), 0o644, |list| {
            list.write_all(&serde_json::to_vec(&self.files)?)?;
            set_times(&self.folder, time, |step| {
                listed.get(step.path) == Some(&mark(&step.parent.proc_path(&step.entry.name)))
            })?;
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

fn has_changed(root: &Dir, path: &Path, was: &Mark) -> bool {
    // The whole path may be too long for the kernel.
    let now = || {
        mark(&root.path().join(path))
            .or_else(|| mark(&root.descend(path.parent()?).ok()??.proc_path(path.file_name()?)))
    };
    // Python writes its cache anew whenever it first imports a module.
    was.is_some() && !path.iter().any(|name| name == "__pycache__") && now() != *was
}

fn path_of(name: &Bytes) -> &Path {
    Path::new(OsStr::from_bytes(name.as_ref()))
}

fn is_file(mark: &(u32, u64, i64, i64)) -> bool {
    FileType::from_raw_mode(mark.0) == FileType::RegularFile
}

fn mark(path: &Path) -> Mark {
    let meta = path.symlink_metadata().ok()?;
    Some(if meta.is_file() {
        (meta.mode(), meta.len(), meta.mtime(), meta.mtime_nsec())
    } else {
        (meta.mode(), 0, 0, 0)
    })
}
