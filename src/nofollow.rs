//! Opening a file whose name someone less trusted may have given to a link, a pipe or a device.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, bail};
use fs_err::os::unix::fs::OpenOptionsExt;
use fs_err::{File, OpenOptions};

/// What has a name.
pub enum Found {
    Nothing,
    File(File),
    /// A link, a folder or a special file, which was not opened.
    Other,
}

/// Opens a regular file for reading. It neither follows a link in the last component nor blocks.
pub fn open(path: &Path) -> Result<Found> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
    let opened = match fs_err::symlink_metadata(path) {
        // Merely opening a device can do something.
        Ok(meta) if !meta.is_file() => return Ok(Found::Other),
        looked => looked.and_then(|_| OpenOptions::new().read(true).custom_flags(flags).open(path)),
    };
    match opened {
        Ok(file) if file.metadata()?.is_file() => Ok(Found::File(file)),
        Ok(_) => Ok(Found::Other),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(Found::Nothing),
        Err(error) => Err(error.into()),
    }
}

/// Opens a log for reading, if it exists. One with a second name is refused, since it may be any file on its disk.
pub fn open_log(path: &Path) -> Result<Option<File>> {
    match open(path)? {
        Found::Nothing => Ok(None),
        Found::File(file) if file.metadata()?.nlink() <= 1 => Ok(Some(file)),
        _ => bail!("{} is a link or a special file, which Knarr does not read: remove it", path.display()),
    }
}
