//! Snapshots of an app's data, and its deletion.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Target;
use crate::layout::Layout;
use crate::{fsx, process};

fn snapshots(layout: &Layout) -> PathBuf {
    layout.state_dir().join("snapshots")
}

fn snapshot_of(layout: &Layout, app: &str, tag: u64) -> PathBuf {
    snapshots(layout).join(app).join(tag.to_string())
}

/// Copies a folder's content, mode and owner. `cp` keeps holes, links and attributes, and shares blocks where it can.
fn copy(from: &Path, to: &Path) -> Result<()> {
    fsx::make_dir(to, 0o700)?;
    process::run(process::command("cp").arg("-a").arg(from.join(".")).arg(to))?;
    fsx::sync_all_of(to)
}

/// Deletes all in a folder but its mount points and the folders that lead to them.
fn clear(folder: &Path) -> Result<()> {
    let is_busy =
        |error: &anyhow::Error| error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::ResourceBusy);
    fsx::entries(folder)?.iter().try_for_each(|entry| match fsx::remove(entry) {
        Err(error) if is_busy(&error) && entry.is_dir() => clear(entry),
        removed => removed,
    })
}

/// A snapshot has its name only once it is whole. The app is stopped.
pub(super) fn snapshot(target: &Target, app: &str, tag: u64) -> Result<()> {
    let [(_, data), _] = target.homes(app);
    let snapshot = snapshot_of(&target.layout, app, tag);
    let draft = fsx::draft_of(&snapshot);
    if snapshot.exists() || !data.exists() {
        return Ok(());
    }
    fsx::make_dir(&snapshots(&target.layout), 0o700)?;
    fsx::remove(&draft)?;
    copy(&data, &draft)
        .with_context(|| format!("cannot snapshot {}: it needs as much free space again", data.display()))?;
    fsx::rename(&draft, &snapshot)
}

/// Without `keep`, a missing snapshot was either never finished or is restored already.
pub(super) fn restore(target: &Target, app: &str, tag: u64, keep: bool) -> Result<()> {
    let [(_, data), _] = target.homes(app);
    let snapshot = snapshot_of(&target.layout, app, tag);
    let draft = fsx::draft_of(&snapshot);
    if snapshot.exists() {
        clear(&data)?;
        let device = |path: &Path| path.metadata().map(|meta| meta.dev()).ok();
        // A rename needs no free space, but cannot cross to, or replace, a mount point.
        if keep || device(&snapshot) != device(&data) || std::fs::rename(&snapshot, &data).is_err() {
            copy(&snapshot, &data)?;
            if !keep {
                fsx::rename(&snapshot, &draft)?;
            }
        }
        fsx::sync_all_of(&data)?;
    } else {
        ensure!(!keep, "the snapshot {} is gone; use --keep-data", snapshot.display());
    }
    fsx::remove(&draft)?;
    remove_empty_folders(&target.layout, app);
    Ok(())
}

/// Removes every snapshot but these.
pub(super) fn keep_only(layout: &Layout, app: &str, tags: &[u64]) -> Result<()> {
    for snapshot in fsx::entries(&snapshots(layout).join(app))? {
        if !tags.iter().any(|&tag| snapshot == snapshot_of(layout, app, tag)) {
            fsx::remove(&snapshot)?;
        }
    }
    remove_empty_folders(layout, app);
    Ok(())
}

pub(super) fn purge(target: &Target, app: &str) -> Result<()> {
    for (seen, real) in target.homes(app) {
        clear(&real)?;
        if !target.separate_data {
            // A link or a mount point is the operator's.
            fsx::remove_if_empty(&seen);
        } else {
            fsx::remove(&real)?;
            if seen.is_symlink() {
                fsx::remove(&seen)?;
            }
        }
    }
    let identity = target.layout.identity_dir(app);
    fsx::remove(&fsx::draft_of(&identity))?;
    fsx::remove(&identity)?;
    identity.parent().into_iter().for_each(fsx::remove_if_empty);
    keep_only(&target.layout, app, &[])
}

fn remove_empty_folders(layout: &Layout, app: &str) {
    fsx::remove_if_empty(&snapshots(layout).join(app));
    fsx::remove_if_empty(&snapshots(layout));
}
