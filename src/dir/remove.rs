//! Removing a tree, around the mounts in it.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustix::fs::{self as sys, AtFlags, Mode};
use rustix::io::Errno;

use super::handle::{Dir, Entry};
use super::walk::{Step, walk};

/// Removes an entry of `parent` with all in it, but for mounts and the folders that lead to them. Gives those mounts.
pub fn remove(parent: &Dir, name: impl AsRef<OsStr>) -> Result<Vec<PathBuf>> {
    let Some(top) = parent.entry(name)? else { return Ok(Vec::new()) };
    let mut mounts = Vec::new();
    let mut visit = |parent: &Dir, entry: &Entry, left: Option<&Dir>| {
        if entry.is_mount {
            mounts.push(parent.path().join(&entry.name));
        } else if entry.stat.is_dir() && left.is_none() {
            unlock(parent, entry);
            return Ok(true);
        } else if !left.zip(mounts.last()).is_some_and(|(left, mount)| mount.starts_with(left.path())) {
            let flags = if left.is_some() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
            match sys::unlinkat(parent, &entry.name, flags) {
                Err(Errno::NOENT) => {}
                removed => removed.with_context(|| parent.failed("remove", &entry.name))?,
            }
        }
        anyhow::Ok(false)
    };
    if visit(parent, &top, None)? {
        let folder = parent.enter(&top)?;
        walk(&folder, |Step { parent, entry, left, .. }| visit(parent, entry, left))?;
        visit(parent, &top, Some(&folder))?;
    }
    Ok(mounts)
}

/// Lets a user empty or move a read-only folder of their own. Root needs no such help. Says whether it changed the mode.
pub fn unlock(parent: &Dir, entry: &Entry) -> bool {
    let (mode, user) = (entry.stat.permissions(), rustix::process::geteuid());
    entry.stat.is_dir()
        && !user.is_root()
        && !mode.contains(Mode::RWXU)
        && sys::chmodat(parent, &entry.name, mode | Mode::RWXU, AtFlags::empty()).is_ok()
}
