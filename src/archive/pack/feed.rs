//! Where the entries of a part come from.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::holes;
use crate::archive::entry::{Entry, EntryKind};

/// The entries of one part: first the part itself, and every folder before what it holds.
pub trait Feed: Send {
    /// A file's extents need only ascend: the packer aligns them and joins those that are close.
    fn next_entry(&mut self) -> Result<Option<(Entry, Content)>>;

    /// Reads the latest entry's content, if that is [`Content::Fed`]. Offsets only ascend.
    fn read_at(&mut self, _buf: &mut [u8], _offset: u64) -> Result<()> {
        bail!("this input has no content to give")
    }
}

/// Where an entry's data is.
#[derive(Clone, Debug)]
pub enum Content {
    /// The feed gives it, if there is any.
    Fed,
    /// In a file, which any thread may read, and which must stay as it was.
    File(PathBuf, Stamp),
}

/// What shows that a file has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub(super) identity: (u64, u64),
    size: u64,
    times: [i64; 4],
}

impl Stamp {
    pub fn of(meta: &Metadata) -> Self {
        let times = [meta.mtime(), meta.mtime_nsec(), meta.ctime(), meta.ctime_nsec()];
        Self { identity: (meta.dev(), meta.ino()), size: meta.len(), times }
    }

    /// Fails unless `now` shows the same file, untouched.
    pub fn check(&self, now: &Metadata, path: &Path) -> Result<()> {
        let path = path.display();
        ensure!(*self == Self::of(now), "{path} changed while it was read; build again once nothing writes to it");
        Ok(())
    }
}

/// The account that a bundle belongs to where it was made. It means nothing on site, so root takes its place.
#[derive(Clone, Copy)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
}

impl Owner {
    /// A file that grants privileges keeps its owner: as root's it would grant more.
    pub fn replace_in(self, entry: &mut Entry) {
        if entry.kind == EntryKind::Folder || (entry.mode & 0o6000 == 0 && entry.capability.is_empty()) {
            entry.uid = if entry.uid == self.uid { 0 } else { entry.uid };
            entry.gid = if entry.gid == self.gid { 0 } else { entry.gid };
        }
    }
}

pub(super) struct Bytes<'a> {
    pub entry: Option<Entry>,
    pub content: &'a [u8],
}

impl Feed for Bytes<'_> {
    fn next_entry(&mut self) -> Result<Option<(Entry, Content)>> {
        Ok(self.entry.take().map(|entry| (entry, Content::Fed)))
    }

    fn read_at(&mut self, buf: &mut [u8], offset: u64) -> Result<()> {
        buf.copy_from_slice(&self.content[offset as usize..][..buf.len()]);
        Ok(())
    }
}

impl Feed for std::vec::IntoIter<(Entry, Content)> {
    fn next_entry(&mut self) -> Result<Option<(Entry, Content)>> {
        Ok(self.next())
    }
}

/// Entries for the given files and the folders that lead to them, sorted.
pub(super) fn chosen(files: &[(String, PathBuf)]) -> Result<Vec<(Entry, Content)>> {
    let (mut entries, mut folders) = (Vec::new(), BTreeSet::new());
    for (name, path) in files {
        let meta = fs_err::metadata(path)?;
        ensure!(meta.is_file(), "{} is not a regular file", path.display());
        folders.extend(Path::new(name).ancestors().skip(1).filter_map(Path::to_str));
        let mode = if meta.mode() & 0o100 == 0 { 0o644 } else { 0o755 };
        let entry = Entry::new(name.as_str(), holes::file(path, &meta)?, mode);
        entries.push((entry, Content::File(path.clone(), Stamp::of(&meta))));
    }
    entries.extend(folders.into_iter().map(|name| (Entry::new(name, EntryKind::Folder, 0o755), Content::Fed)));
    entries.sort_by(|(one, _), (other, _)| one.path.cmp(&other.path));
    Ok(entries)
}
