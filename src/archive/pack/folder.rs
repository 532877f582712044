//! Feeds a folder from the disk, sorted by name.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::io::Errno;

use super::feed::{Content, Feed, Owner, Stamp};
use super::holes;
use super::umask::Umask;
use crate::archive::entry::{CAPABILITY, Entry, EntryKind, join};

/// The entries of a folder.
pub struct Folder {
    top: Option<Entry>,
    owner: Owner,
    umask: Umask,
    open: Vec<Listing>,
    /// The first name of each file that has several.
    linked: HashMap<(u64, u64), Vec<u8>>,
}

struct Listing {
    on_disk: PathBuf,
    path: Vec<u8>,
    stamp: Stamp,
    names: std::vec::IntoIter<OsString>,
}

impl Listing {
    fn read(on_disk: PathBuf, path: Vec<u8>, meta: &Metadata) -> Result<Self> {
        let mut names = fs_err::read_dir(&on_disk)?.map(|item| Ok(item?.file_name())).collect::<Result<Vec<_>>>()?;
        names.sort_unstable();
        Ok(Self { on_disk, path, stamp: Stamp::of(meta), names: names.into_iter() })
    }
}

impl Folder {
    /// Lists only the top.
    pub fn new(top: &Path) -> Result<Self> {
        let meta = fs_err::metadata(top)?;
        Ok(Self {
            top: Some(Entry::new("", EntryKind::Folder, 0o755)),
            owner: Owner { uid: meta.uid(), gid: meta.gid() },
            umask: Umask::of(top, &meta)?,
            open: vec![Listing::read(top.to_owned(), Vec::new(), &meta)?],
            linked: HashMap::new(),
        })
    }

    fn describe(&mut self, on_disk: PathBuf, path: Vec<u8>) -> Result<(Entry, Content)> {
        let meta = fs_err::symlink_metadata(&on_disk)?;
        let mut entry =
            Entry { uid: meta.uid(), gid: meta.gid(), ..Entry::new(path, EntryKind::Folder, self.umask.undo(&meta)) };
        let mut content = Content::Fed;
        if meta.is_dir() {
            self.open.push(Listing::read(on_disk, entry.path.clone(), &meta)?);
        } else if meta.is_symlink() {
            entry.kind = EntryKind::Symlink(fs_err::read_link(on_disk)?.into_os_string().into_vec());
        } else if !meta.is_file() {
            bail!("{} is a device, socket or pipe, which an installer cannot carry; remove it", on_disk.display());
        } else {
            let stamp = Stamp::of(&meta);
            if entry.mode & 0o111 != 0 {
                entry.capability = capability(&on_disk)?;
            }
            let first = (meta.nlink() > 1).then(|| self.linked.entry(stamp.identity).or_insert(entry.path.clone()));
            entry.kind = match first {
                Some(first) if *first != entry.path => EntryKind::HardLink(first.clone()),
                _ => holes::file(&on_disk, &meta)?,
            };
            content = Content::File(on_disk, stamp);
        }
        self.owner.replace_in(&mut entry);
        Ok((entry, content))
    }
}

impl Feed for Folder {
    fn next_entry(&mut self) -> Result<Option<(Entry, Content)>> {
        if let Some(top) = self.top.take() {
            return Ok(Some((top, Content::Fed)));
        }
        while let Some(listing) = self.open.last_mut() {
            if let Some(name) = listing.names.next() {
                let (on_disk, path) = (listing.on_disk.join(&name), join(&listing.path, name.as_bytes()));
                return self.describe(on_disk, path).map(Some);
            }
            listing.stamp.check(&fs_err::metadata(&listing.on_disk)?, &listing.on_disk)?;
            self.open.pop();
        }
        Ok(None)
    }
}

fn capability(path: &Path) -> Result<Vec<u8>> {
    let mut value = [0; 64];
    match rustix::fs::lgetxattr(path, CAPABILITY, &mut value) {
        Err(Errno::NODATA | Errno::NOTSUP) => Ok(Vec::new()),
        length => {
            Ok(value[..length.with_context(|| format!("cannot read the capabilities of {}", path.display()))?].to_vec())
        }
    }
}
