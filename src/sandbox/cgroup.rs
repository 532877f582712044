//! A control group of the sandbox's own, below which its engine makes those of the containers.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::thread::UnshareFlags;

use crate::{fsx, poll};

pub(super) const ROOT: &str = "/sys/fs/cgroup";

/// Whether the host has version 2.
pub fn is_available() -> bool {
    Path::new(ROOT).join("cgroup.controllers").exists()
}

fn of(scratch: &Path) -> PathBuf {
    Path::new(ROOT).join(format!("knarr-sandbox-{:.8}", blake3::hash(scratch.as_os_str().as_encoded_bytes()).to_hex()))
}

fn join(group: &Path) -> Result<()> {
    fs_err::create_dir_all(group)?;
    Ok(fs_err::write(group.join("cgroup.procs"), "0")?)
}

/// Makes the group, which this process sees as the root from then on.
pub(super) fn enter(scratch: &Path) -> Result<()> {
    join(&of(scratch)).and_then(|()| super::namespaces::unshare(UnshareFlags::NEWCGROUP))
}

/// A group that hands controllers down can have no process itself.
pub(super) fn make_room() -> Result<()> {
    join(&Path::new(ROOT).join("init"))?;
    for controller in fs_err::read_to_string(Path::new(ROOT).join("cgroup.controllers"))?.split_whitespace() {
        // An engine does without one that cannot be had.
        let _ = std::fs::write(Path::new(ROOT).join("cgroup.subtree_control"), format!("+{controller}"));
    }
    Ok(())
}

pub(super) fn remove(scratch: &Path) -> Result<()> {
    let group = of(scratch);
    let is_gone = poll::until(Duration::from_secs(30), || {
        let inside = walkdir::WalkDir::new(&group).contents_first(true).into_iter().flatten();
        inside.filter(|entry| entry.file_type().is_dir()).for_each(|entry| fsx::remove_if_empty(entry.path()));
        !group.exists()
    });
    ensure!(is_gone, "the control group {} still has processes", group.display());
    Ok(())
}
