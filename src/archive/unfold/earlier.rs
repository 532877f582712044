//! Sharing files with an earlier version of a part, in place of writing them again.
//!
//! Nothing is taken on trust: every byte that is shared has been compared with the archive's.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Mutex;

use rustix::fs::{self as sys, AtFlags, FileType, Mode, OFlags, SeekFrom};
use rustix::io::Errno;

use crate::archive::entry::{Entry, split};
use crate::archive::thread_pool::lock;
use crate::archive::walk::Span;
use crate::dir::{self, Dir};

/// A file is compared in pieces of this size.
const PIECE: usize = 64 << 10;
const READ: OFlags = OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

/// The folder that an earlier version of a part was unfolded to.
pub struct Earlier {
    folder: Dir,
    /// Without them, files are shared by hard links.
    has_reflinks: bool,
    /// The inodes that have been given a second name.
    linked: Mutex<HashSet<u64>>,
}

/// What a new file starts from.
pub(super) enum Base {
    /// It is a reflink of the earlier file. That may change at any time, so it is the reflink that is compared.
    Reflink,
    /// It becomes a hard link to this file if all of it is the same. The stretches that are so far stay unwritten.
    Link(File, Mutex<Vec<Range<u64>>>),
}

impl Earlier {
    /// `None` if nothing can be shared with it. `may_link` says that nothing that runs as root writes to either version.
    pub fn open(folder: &Path, may_link: bool) -> Option<Self> {
        let folder = Dir::open(folder).ok()?;
        let has_reflinks = dir::has_reflinks(&folder, &folder);
        (has_reflinks || may_link).then(|| Self { folder, has_reflinks, linked: Mutex::default() })
    }

    /// Whether a file is a hard link into the earlier version, so that its times are that one's too.
    fn is_linked(&self, inode: u64) -> bool {
        lock(&self.linked).contains(&inode)
    }

    /// The file that an entry at `path` replaces, if they differ in nothing but perhaps their data.
    pub(super) fn find(&self, path: &[u8], entry: &Entry) -> Option<File> {
        let (parent, name) = split(path);
        let (folder, name) = (self.folder.descend(OsStr::from_bytes(parent).as_ref()).ok()??, OsStr::from_bytes(name));
        let stat = folder.entry(name).ok()??.stat;
        if stat.kind() != FileType::RegularFile || stat.size != entry.size() || stat.size == 0 {
            return None;
        }
        let file = File::from(sys::openat(&folder, name, READ, Mode::empty()).ok()?);
        (self.has_reflinks || can_be_linked(&file, entry)).then_some(file).filter(|file| has_holes_of(file, entry))
    }

    /// Prepares the empty file `new` for sharing, if it can be.
    pub(super) fn base_for(&self, path: &[u8], entry: &Entry, new: &File) -> io::Result<Option<Base>> {
        let Some(old) = self.find(path, entry) else { return Ok(None) };
        if !self.has_reflinks {
            return Ok(Some(Base::Link(old, Mutex::default())));
        }
        if sys::ioctl_ficlone(new, old).is_ok() && new.metadata()?.len() == entry.size() && has_holes_of(new, entry) {
            return Ok(Some(Base::Reflink));
        }
        new.set_len(0).map(|()| None)
    }

    /// Puts a hard link to `old` in the place of the file `name`.
    pub(super) fn link(&self, old: &File, folder: BorrowedFd, name: &[u8]) -> io::Result<()> {
        let (handle, draft) = (format!("/proc/self/fd/{}", old.as_raw_fd()), draft_name());
        sys::linkat(sys::CWD, handle, folder, &draft, AtFlags::SYMLINK_FOLLOW)?;
        lock(&self.linked).insert(old.metadata()?.ino());
        sys::renameat(folder, &draft, folder, name).or_else(|error| {
            sys::unlinkat(folder, &draft, AtFlags::empty())?;
            Err(error.into())
        })
    }

    /// Gives a file an inode of its own again, before it gets another name, under which it may replace other content.
    pub(super) fn unlink(&self, folder: BorrowedFd, name: &[u8]) -> io::Result<()> {
        let stat = sys::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
        if !self.is_linked(stat.st_ino) {
            return Ok(());
        }
        let mut shared = File::from(sys::openat(folder, name, READ, Mode::empty())?);
        sys::unlinkat(folder, name, AtFlags::empty())?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut own = File::from(sys::openat(folder, name, flags, Mode::RUSR)?);
        io::copy(&mut shared, &mut own)?;
        Ok(sys::fchmod(own, Mode::from_raw_mode(stat.st_mode))?)
    }
}

/// Whether a file holds a span's data.
pub(super) fn holds(file: &File, span: &Span) -> bool {
    let mut found = vec![0; PIECE.min(span.data.len())];
    span.runs().all(|(offset, data)| {
        data.chunks(PIECE).zip((offset..).step_by(PIECE)).all(|(piece, offset)| {
            let found = &mut found[..piece.len()];
            file.read_exact_at(found, offset).is_ok() && found == piece
        })
    })
}

/// Both names would have one owner, mode and set of attributes, and only root may be able to write to them.
fn can_be_linked(file: &File, entry: &Entry) -> bool {
    let is_plain = (entry.uid, entry.gid) == (0, 0) && entry.mode & 0o022 == 0 && entry.capability.is_empty();
    let is_alike = |old: std::fs::Metadata| {
        (old.uid(), old.gid(), old.mode() & 0o7777, old.nlink(), old.len()) == (0, 0, entry.mode, 1, entry.size())
    };
    let mut names = [0; 64];
    let has_no_attributes = match sys::flistxattr(file, &mut names) {
        Ok(length) => [&b""[..], b"security.selinux\0"].contains(&&names[..length]),
        Err(error) => error == Errno::NOTSUP,
    };
    is_plain && has_no_attributes && file.metadata().is_ok_and(is_alike)
}

/// The archive has no bytes to compare for an entry's holes.
fn has_holes_of(file: &File, entry: &Entry) -> bool {
    let Some(extents) = entry.extents() else { return true };
    let starts = [0].into_iter().chain(extents.iter().map(|data| data.end));
    let ends = extents.iter().map(|data| data.start).chain([entry.size()]);
    starts.zip(ends).all(|(start, end)| match sys::seek(file, SeekFrom::Data(start)) {
        Ok(data) => data >= end,
        Err(error) => error == Errno::NXIO,
    })
}

fn draft_name() -> String {
    format!(".{:032x}", rand::random::<u128>())
}
