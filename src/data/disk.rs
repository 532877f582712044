//! A machine's data as the host sees it: a VM's disk file, or a container's volume.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::contents::{LOST_AND_FOUND, clear};
use crate::dir::{self, Dir, shown};
use crate::system;
use crate::{fsx, process};

/// Proof that the site's state or journal knows of a machine's data.
pub struct DiskRecord(());

impl DiskRecord {
    /// From the state's list of the machines that have data.
    pub fn in_state(disks: &BTreeSet<String>, machine: &str) -> Option<Self> {
        disks.contains(machine).then_some(Self(()))
    }

    /// From the journal's word on whether its transaction has made the data.
    pub fn in_journal(new_data: bool) -> Option<Self> {
        new_data.then_some(Self(()))
    }
}

/// Deletes a machine's data. Gives the links and mounts behind which nothing is deleted.
pub fn delete_disk(path: &Path, _: &DiskRecord) -> Result<Vec<String>> {
    let mounts = match Dir::find(path)? {
        Some(volume) => {
            if !system::is_root() {
                reclaim(&volume)?;
            }
            let mounts = clear(&volume)?;
            fsx::remove_if_empty(path);
            mounts
        }
        None => {
            let target = std::fs::canonicalize(path).ok().filter(|_| path.is_symlink());
            let mounts = fsx::remove_around_mounts(path)?;
            if let Some(target) = target {
                return Ok(vec![format!("{} (a link to {})", shown(path), shown(&target))]);
            }
            mounts
        }
    };
    Ok(mounts.iter().map(|mount| format!("{} (a mount)", shown(mount))).collect())
}

/// Under rootless podman the apps' files belong to this user's subordinate ids. This makes their folders the user's own.
fn reclaim(volume: &Dir) -> Result<()> {
    let user = rustix::process::geteuid().as_raw();
    dir::walk(volume, |step| {
        if !step.entry.stat.is_dir()
            || step.entry.is_mount
            || step.left.is_some()
            || step.path == Path::new(LOST_AND_FOUND)
        {
            return Ok(false);
        }
        if step.entry.stat.owner.0 != user {
            let folder = step.parent.path().join(&step.entry.name);
            process::command("podman").args(["unshare", "chown", "-h", "0:0", "--"]).arg(folder).run()?;
        }
        dir::unlock(step.parent, step.entry);
        Ok(true)
    })
}
