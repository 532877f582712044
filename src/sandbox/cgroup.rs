//! A control group of the sandbox's own, below which its engine makes those of the containers.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags};
use rustix::thread::UnshareFlags;

use crate::{fsx, poll};

pub(super) const ROOT: &str = "/sys/fs/cgroup";

/// A mount of version 2's hierarchy. A host that goes by version 1 has that too, with no controllers.
struct Hierarchy(Option<OwnedFd>);

impl Hierarchy {
    fn open() -> Result<Self> {
        if Path::new(ROOT).join("cgroup.controllers").exists() {
            return Ok(Self(None));
        }
        let system = mount::fsopen("cgroup2", FsOpenFlags::FSOPEN_CLOEXEC)?;
        mount::fsconfig_create(&system)?;
        Ok(Self(Some(mount::fsmount(system, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?)))
    }

    fn group_of(&self, scratch: &Path) -> PathBuf {
        let top = self.0.as_ref().map_or(ROOT.to_owned(), |mount| format!("/proc/self/fd/{}", mount.as_raw_fd()));
        Path::new(&top)
            .join(format!("knarr-sandbox-{:.8}", blake3::hash(scratch.as_os_str().as_encoded_bytes()).to_hex()))
    }
}

/// Whether this process can have version 2.
pub fn is_available() -> bool {
    Hierarchy::open().is_ok()
}

fn join(group: &Path) -> Result<()> {
    fs_err::create_dir_all(group)?;
    Ok(fs_err::write(group.join("cgroup.procs"), "0")?)
}

/// Makes the group, which this process sees as the root from then on.
pub(super) fn enter(scratch: &Path) -> Result<()> {
    join(&Hierarchy::open()?.group_of(scratch)).and_then(|()| super::namespaces::unshare(UnshareFlags::NEWCGROUP))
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
    let Some(Ok(hierarchy)) = scratch.exists().then(Hierarchy::open) else { return Ok(()) };
    let group = hierarchy.group_of(scratch);
    let is_gone = poll::until(Duration::from_secs(30), || {
        let inside = walkdir::WalkDir::new(&group).contents_first(true).into_iter().flatten();
        inside.filter(|entry| entry.file_type().is_dir()).for_each(|entry| fsx::remove_if_empty(entry.path()));
        !group.exists()
    });
    ensure!(is_gone, "the control group {} still has processes", group.display());
    Ok(())
}
