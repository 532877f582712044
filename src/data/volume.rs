//! One app's data, logs and identity: where they lie, their snapshots, and their deletion.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::layout::Layout;
use crate::{fsx, process};

/// What an app keeps on a node. It outlives the app until a purge.
pub struct Volume<'a> {
    pub layout: &'a Layout,
    pub app: &'a str,
    /// The data and logs lie in the state folder, which outlives the machine's system.
    pub separate: bool,
}

impl Volume<'_> {
    /// The data and log folders: where the app sees each, and where each really is.
    pub fn folders(&self) -> [(PathBuf, PathBuf); 2] {
        [(self.layout.data_dir(self.app), "data"), (self.layout.log_dir(self.app), "log")].map(|(seen, kind)| {
            let real = match self.separate {
                true => self.layout.state_dir().join(kind).join(self.app),
                false => std::fs::canonicalize(&seen).unwrap_or_else(|_| seen.clone()),
            };
            (seen, real)
        })
    }

    /// A snapshot has its name only once it is whole. The app is stopped.
    pub fn snapshot(&self, tag: u64) -> Result<()> {
        let [(_, data), _] = self.folders();
        let snapshot = self.snapshot_path(tag);
        let draft = fsx::draft_of(&snapshot);
        if snapshot.exists() || !data.exists() {
            return Ok(());
        }
        fsx::make_dir(&self.all_snapshots(), 0o700)?;
        fsx::remove(&draft)?;
        copy(&data, &draft)
            .with_context(|| format!("cannot snapshot {}: it needs as much free space again", data.display()))?;
        fsx::rename(&draft, &snapshot)
    }

    /// Without `keep`, a missing snapshot was either never finished or is restored already.
    pub fn restore(&self, tag: u64, keep: bool) -> Result<()> {
        let [(_, data), _] = self.folders();
        let snapshot = self.snapshot_path(tag);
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
        self.remove_empty_folders();
        Ok(())
    }

    /// Removes every snapshot but these.
    pub fn prune_snapshots(&self, keep: &[u64]) -> Result<()> {
        for snapshot in fsx::entries(&self.all_snapshots().join(self.app))? {
            if !keep.iter().any(|&tag| snapshot == self.snapshot_path(tag)) {
                fsx::remove(&snapshot)?;
            }
        }
        self.remove_empty_folders();
        Ok(())
    }

    pub fn purge(&self) -> Result<()> {
        for (seen, real) in self.folders() {
            clear(&real)?;
            if !self.separate {
                // A link or a mount point is the operator's.
                fsx::remove_if_empty(&seen);
            } else {
                fsx::remove(&real)?;
                if seen.is_symlink() {
                    fsx::remove(&seen)?;
                }
            }
        }
        let identity = self.layout.identity_dir(self.app);
        fsx::remove(&fsx::draft_of(&identity))?;
        fsx::remove(&identity)?;
        identity.parent().into_iter().for_each(fsx::remove_if_empty);
        self.prune_snapshots(&[])
    }

    fn all_snapshots(&self) -> PathBuf {
        self.layout.state_dir().join("snapshots")
    }

    fn snapshot_path(&self, tag: u64) -> PathBuf {
        self.all_snapshots().join(self.app).join(tag.to_string())
    }

    fn remove_empty_folders(&self) {
        fsx::remove_if_empty(&self.all_snapshots().join(self.app));
        fsx::remove_if_empty(&self.all_snapshots());
    }
}

/// Copies a folder's content, mode and owner. `cp` keeps holes, links and attributes, and shares blocks where it can.
fn copy(from: &Path, to: &Path) -> Result<()> {
    fsx::make_dir(to, 0o700)?;
    process::command("cp").arg("-a").arg(from.join(".")).arg(to).run()?;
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
