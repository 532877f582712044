//! Handing an app's folders to its account.

use std::path::Path;

use anyhow::{Context, Result};
use rustix::fs::{self as sys, AtFlags, Gid, Uid};

use super::contents::LOST_AND_FOUND;
use super::survey::Extent;
use super::volume::Volume;
use crate::dir::{self, Dir, Step};

/// Gives a user and group all that the folders' former owner had. A new system may number its accounts differently.
pub fn change_owner(volume: &Volume, owns: &[String], owner: (u32, u32)) -> Result<()> {
    let was = Dir::open(&volume.data())?.stat.owner;
    if was != owner {
        // The data folder comes last, so an interrupted run is taken up again.
        for tree in Extent::of(volume, owns)?.trees.iter().rev() {
            hand_over(&tree.root, was, owner, |step| tree.holds(step))?;
        }
    }
    let [_, (_, logs)] = volume.folders();
    [logs, volume.layout.identity_dir(volume.app)].iter().try_for_each(|folder| change_folder_owner(folder, owner))
}

pub(super) fn change_folder_owner(folder: &Path, owner: (u32, u32)) -> Result<()> {
    let Some(root) = Dir::find(folder)?.filter(|root| root.stat.owner != owner) else { return Ok(()) };
    hand_over(&root, root.stat.owner, owner, |step| !step.entry.is_mount && step.path != Path::new(LOST_AND_FOUND))
}

/// A folder changes hands after all that is in it, so its new owner cannot swap an entry meanwhile.
fn hand_over(root: &Dir, was: (u32, u32), owner: (u32, u32), holds: impl Fn(&Step) -> bool) -> Result<()> {
    let ids = |has: (u32, u32)| {
        ((has.0 == was.0).then(|| Uid::from_raw(owner.0)), (has.1 == was.1).then(|| Gid::from_raw(owner.1)))
    };
    dir::walk(root, |step| {
        let (Step { parent, entry, .. }, (user, group)) = (&step, ids(step.entry.stat.owner));
        // Root's file with a second name may be any file of the system.
        let is_shared = entry.stat.links > 1 && entry.stat.owner.0 == 0;
        let changed = match step.left {
            Some(folder) => sys::fchown(folder, user, group),
            None if !holds(&step) => return Ok(false),
            None if entry.stat.is_dir() => return Ok(true),
            None if is_shared || (user, group) == (None, None) => Ok(()),
            None => sys::chownat(parent, &entry.name, user, group, AtFlags::SYMLINK_NOFOLLOW),
        };
        changed.map(|()| false).with_context(|| parent.failed("change the owner of", &entry.name))
    })?;
    let (user, group) = ids(root.stat.owner);
    sys::fchown(root, user, group).with_context(|| root.failed("change the owner of", ""))
}
