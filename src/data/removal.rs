//! Deleting an app's data: all of it at a purge, and at an undo what the failed run has made.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::Mode;
use serde::{Deserialize, Serialize};

use super::contents::{clear, is_used};
use super::owner::change_folder_owner;
use super::record::{Claim, Record};
use super::snapshot::Snapshots;
use super::survey::{EXTERNAL, Extent, abridged};
use super::volume::Volume;
use super::{marker, mounts};
use crate::dir::{Dir, shown};
use crate::fsx;

/// What a purge has not deleted.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Purged {
    /// The links and mounts behind which someone else's files lie.
    pub foreign: Vec<String>,
    /// What should have gone, each as a sentence.
    pub left_over: Vec<String>,
}

/// Deletes an app's data, logs, identity and snapshots.
pub fn purge(volume: &Volume, record: &Record) -> Result<Purged> {
    let (app, mut purged) = (volume.app, Purged::default());
    let [(seen_data, data), (seen_logs, logs)] = volume.folders();
    // A folder that is gone from the disk of Knarr's own state was deleted, perhaps by a purge that was cut short.
    let is_deleted = !fsx::exists(&data) && record.mounts.is_empty();
    let mismatch = volume.mismatch(record)?.filter(|_| !is_deleted);
    if let Some(why) = mismatch.or(stranger(volume, record, &seen_data, &data)?) {
        purged.left_over.push(format!("the data of {app} is not deleted: {why}"));
    } else {
        let own = record.owns().iter().filter(|path| !Path::new(path).starts_with(EXTERNAL));
        let extent = Extent::of(volume, &Vec::from_iter(own.cloned()))?;
        // The links go last, so that a purge that is cut short finds what is behind them again.
        for tree in extent.trees.iter().rev() {
            for mount in tree.owned_mounts() {
                tree.root.descend(mount)?.as_ref().map(clear).transpose()?;
            }
            clear(&tree.root)?;
            tree.root.sync_file_system()?;
        }
        purged.foreign = extent.descriptions();
        remove_folder(volume, &seen_data, &data);
    }
    if let Some(why) = stranger(volume, record, &seen_logs, &logs)? {
        purged.left_over.push(format!("the logs of {app} are not deleted: {why}"));
    } else {
        purged.foreign.extend(clear_path(&logs)?);
        remove_folder(volume, &seen_logs, &logs);
    }
    purged.foreign.extend(remove_identity(volume)?);
    purged.left_over.extend(Snapshots::of(Volume { ..*volume }, record).prune(&[])?);
    Ok(Purged { foreign: abridged(purged.foreign), ..purged })
}

/// Why a folder is not known to be the app's: since the last change, a link or a mount has put another in its place.
fn stranger(volume: &Volume, record: &Record, seen: &Path, real: &Path) -> Result<Option<String>> {
    let Some(folder) = Dir::find(real)?.filter(|_| is_used(real)) else { return Ok(None) };
    let is_elsewhere = (seen.is_symlink() && !volume.separate) || mounts::is_mount_point(real);
    let is_known = marker::read(&folder).is_some() || record.mounts.iter().any(|mount| real.starts_with(mount));
    let is_strange = volume.holds_the_site(real) || (record.marked && is_elsewhere && !is_known);
    Ok(is_strange.then(|| format!("{} is a link or a mount that Knarr has no record of", shown(seen))))
}

/// Undoes a claim: what held nothing is emptied, what did not exist is removed, and the rest is as it was found.
/// Adopted data is its snapshot's to restore. Gives the links and mounts behind which nothing is undone.
pub fn release(volume: &Volume, claim: &Claim) -> Result<Vec<String>> {
    let mut foreign = Vec::new();
    if !claim.data.used {
        foreign = Extent::of(volume, &[])?.descriptions();
    }
    for ((seen, real), found) in volume.folders().into_iter().zip([&claim.data, &claim.logs]) {
        if !found.used {
            foreign.extend(clear_path(&real)?);
        }
        let Some(owner) = found.owner else {
            remove_folder(volume, &seen, &real);
            continue;
        };
        unlink_from_system(volume, &seen, &real);
        change_folder_owner(&real, owner)?;
        if let Some(folder) = Dir::find(&real)? {
            if let Some(mode) = found.mode.map(Mode::from_raw_mode).filter(|mode| *mode != folder.stat.permissions()) {
                rustix::fs::fchmod(&folder, mode).with_context(|| folder.failed("restore the mode of", ""))?;
            }
            marker::remove(&folder);
            found.marker.iter().for_each(|app| marker::write(&folder, app));
            folder.sync_file_system()?;
        }
    }
    match claim.identity.owner {
        Some(owner) => change_folder_owner(&volume.layout.identity_dir(volume.app), owner)?,
        None => foreign.extend(remove_identity(volume)?),
    }
    Ok(abridged(foreign))
}

fn clear_path(folder: &Path) -> Result<Vec<String>> {
    let Some(folder) = Dir::find(folder)? else { return Ok(Vec::new()) };
    let mounts = clear(&folder)?;
    folder.sync_file_system()?;
    Ok(described(mounts))
}

fn described(mounts: Vec<PathBuf>) -> Vec<String> {
    mounts.iter().map(|mount| format!("{} (a mount)", shown(mount))).collect()
}

/// A link or a mount point in the place of an emptied folder is the operator's, and stays.
fn remove_folder(volume: &Volume, seen: &Path, real: &Path) {
    unlink_from_system(volume, seen, real);
    fsx::remove_if_empty(if volume.separate { real } else { seen });
}

/// Removes the link by which a machine's system reaches a folder on its data disk.
fn unlink_from_system(volume: &Volume, seen: &Path, real: &Path) {
    if volume.separate && seen.read_link().is_ok_and(|target| target == real) {
        // It goes with the system at the latest.
        let _ = std::fs::remove_file(seen);
    }
}

fn remove_identity(volume: &Volume) -> Result<Vec<String>> {
    let identity = volume.layout.identity_dir(volume.app);
    fsx::remove(&fsx::draft_of(&identity))?;
    let mounts = fsx::remove_around_mounts(&identity)?;
    identity.parent().into_iter().for_each(fsx::remove_if_empty);
    Ok(described(mounts))
}
