//! What in a data folder is data.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::dir::{self, Dir};
use crate::fsx;

/// At the top of a file system it is `fsck`'s, and no part of the data.
pub(super) const LOST_AND_FOUND: &str = "lost+found";

/// An empty folder, or a fresh file system, is an operator's way of saying where things go.
pub fn is_used(folder: &Path) -> bool {
    let empty = |entries: Vec<PathBuf>| entries.iter().all(|entry| entry.ends_with(LOST_AND_FOUND));
    fsx::exists(folder) && !(folder.is_dir() && fsx::entries(folder).is_ok_and(empty))
}

/// Deletes the data in a folder. Gives the mounts that stay in it.
pub(super) fn clear(folder: &Dir) -> Result<Vec<PathBuf>> {
    let mut mounts = Vec::new();
    for name in folder.names()?.iter().filter(|name| *name != OsStr::new(LOST_AND_FOUND)) {
        mounts.extend(dir::remove(folder, name)?);
    }
    Ok(mounts)
}
