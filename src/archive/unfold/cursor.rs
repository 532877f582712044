//! Folder handles. Every write goes through one, and none is ever opened through a link.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, openat};

use super::earlier::Earlier;
use crate::archive::entry::{names, split};
use crate::archive::error::{Error, Result};
use crate::fsx;
use crate::system;

const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// How an app's software differs from a plain copy of its part.
#[derive(Clone, Copy, Default)]
pub(crate) struct AsRelease<'a> {
    /// What its files may be shared with.
    pub earlier: Option<&'a Earlier>,
    /// The time of its regular files, in seconds, but for those that are hard links into `earlier`.
    pub time: Option<u64>,
}

/// The folder that is unfolded into.
pub(super) struct Root<'a> {
    path: PathBuf,
    handle: OwnedFd,
    /// How many folders had to be made for it, itself included.
    made: usize,
    /// Whether this process may give files away.
    pub privileged: bool,
    pub earlier: Option<&'a Earlier>,
    pub time: Option<u64>,
}

impl<'a> Root<'a> {
    pub fn open(path: &Path, AsRelease { earlier, time }: AsRelease<'a>) -> Result<Self> {
        let fail = |source| Error::Write { path: path.to_owned(), source };
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        let made = path.ancestors().take_while(|folder| !fsx::exists(folder)).count();
        fsx::make_dir(path, 0o755).map_err(|error| fail(error.downcast().unwrap_or_else(io::Error::other)))?;
        let handle = rustix::fs::open(path, FOLDER, Mode::empty()).map_err(|error| fail(error.into()))?;
        Ok(Self { path: path.to_owned(), handle, made, privileged: system::is_root(), earlier, time })
    }

    pub fn path_of(&self, place: &[u8]) -> PathBuf {
        self.path.join(OsStr::from_bytes(place))
    }

    pub fn error(&self, place: &[u8], source: io::Error) -> Error {
        match source.kind() {
            io::ErrorKind::AlreadyExists => Error::Exists(self.path_of(place)),
            _ => Error::Write { path: self.path_of(place), source },
        }
    }

    /// Removes the folders that [`Self::open`] made.
    pub fn remove(&self) {
        self.path.ancestors().take(self.made).for_each(fsx::remove_if_empty);
    }
}

/// The open folders on the way to the last place that one thread used.
pub(super) struct Cursor<'a> {
    pub root: &'a Root<'a>,
    open: Vec<(Vec<u8>, OwnedFd)>,
    /// The place of the innermost, unless the way there failed.
    here: Option<Vec<u8>>,
    /// The last mode that a new file in the innermost folder asked for, and whether the umask and ACLs let it have that.
    granted: Option<(u32, bool)>,
}

impl<'a> Cursor<'a> {
    pub fn new(root: &'a Root<'a>) -> Self {
        Self { root, open: Vec::new(), here: None, granted: None }
    }

    /// Calls `act` with the folder that holds `place` and with its name there.
    pub fn at<T>(&mut self, place: &[u8], act: impl FnOnce(BorrowedFd, &[u8]) -> io::Result<T>) -> Result<T> {
        let (folder, name) = split(place);
        let root = self.root;
        self.enter(folder).and_then(|folder| act(folder, name)).map_err(|source| root.error(place, source))
    }

    /// Makes a file, and says whether it got `mode`. That spares most files a call of their own to set it.
    pub fn create(&mut self, place: &[u8], mode: u32) -> Result<(File, bool)> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file =
            self.at(place, |folder, name| Ok(openat(folder, name, flags, Mode::from_raw_mode(mode & 0o777))?))?;
        let granted = match self.granted {
            Some((asked, granted)) if asked == mode => granted,
            _ => rustix::fs::fstat(&file).is_ok_and(|stat| stat.st_mode & 0o7777 == mode),
        };
        self.granted = Some((mode, granted));
        Ok((file.into(), granted))
    }

    pub fn enter(&mut self, folder: &[u8]) -> io::Result<BorrowedFd<'_>> {
        if self.here.as_deref() != Some(folder) {
            (self.here, self.granted) = (None, None);
            let shared = names(folder).zip(&self.open).take_while(|(name, (open, _))| name == open).count();
            self.open.truncate(shared);
            for name in names(folder).skip(shared) {
                let handle = openat(self.innermost(), name, FOLDER | OFlags::NOFOLLOW, Mode::empty())?;
                self.open.push((name.to_vec(), handle));
            }
            self.here = Some(folder.to_vec());
        }
        Ok(self.innermost())
    }

    fn innermost(&self) -> BorrowedFd<'_> {
        self.open.last().map_or(&self.root.handle, |(_, handle)| handle).as_fd()
    }
}
