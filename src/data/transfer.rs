//! A snapshot into a backup, and a backup into the place of the data.
//!
//! In a backup, what lies behind an owned link stands in the link's place. So it names no path outside the data, and a
//! restore writes only behind the links that the live data has.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{self as sys, FileType};
use serde::{Deserialize, Serialize};

use super::exclusions::Exclusions;
use super::snapshot::{Snapshots, link_name};
use super::spool::{self, NoRoom, Spooler};
use super::survey::{EXTERNAL, Extent, abridged};
use crate::dir::{self, Dir, NameOf, NumberOf, Step, shown};
use crate::state::document;
use crate::state::schema::v2::{SnapshotIndex, SnapshotLink};

/// The tag of the snapshot that a backup is written from. No generation gets this far.
const BACKUP_TAG: u64 = u64::MAX;
/// A backup's data has this tag until it is put in place.
const STAGED_TAG: u64 = u64::MAX - 1;

/// What has become of the draft of a backup's snapshot.
#[derive(Serialize, Deserialize)]
pub enum Drafted {
    Done {
        /// The links and mounts that lead to someone else's files.
        foreign: Vec<String>,
        /// The room that finishing it may still take.
        deferred: u64,
    },
    NoRoom(String),
}

impl Snapshots<'_> {
    /// Does as much of the backup's snapshot as can be done while the app runs. The data is the folder `top` of a tar.
    /// The room that is `promised` to the drafts of other apps stays free.
    pub fn draft_backup(&self, excluded: &Exclusions, top: &Path, promised: u64, name_of: NameOf) -> Result<Drafted> {
        let spool = self.make_home()?.make(spool_name())?;
        // A running app can move a folder from under the walk. What is wrong for good, `finish_backup` reports.
        let extent = Extent::owned(&self.volume, self.record.owns(), excluded).ok();
        let draft = match extent
            .map(|extent| Spooler { spool: &spool, extent: &extent, top, name_of }.draft(promised))
            .transpose()
        {
            Err(error) if error.is::<NoRoom>() || dir::is_out_of_room(&error) => {
                return Ok(Drafted::NoRoom(format!("{error:#}")));
            }
            drafted => drafted?.unwrap_or_default(),
        };
        let leads_out =
            |top: &Path, step: &Step| draft.leading_out.as_ref().is_none_or(|all| all.contains(&top.join(step.path)));
        let extent = Extent::of_snapshot(&self.volume, self.record.owns(), excluded, leads_out)?;
        Ok(Drafted::Done { foreign: abridged(extent.descriptions()), deferred: draft.deferred })
    }

    /// Does the rest, while the app is stopped. Gives the devices that are left out.
    pub fn finish_backup(&self, excluded: &Exclusions, top: &Path, name_of: NameOf) -> Result<Vec<String>> {
        self.volume.create()?;
        let extent = Extent::owned(&self.volume, self.record.owns(), excluded)?;
        let devices = Spooler { spool: &self.spool()?, extent: &extent, top, name_of }.finish()?;
        Ok(devices.iter().map(|path| self.seen(path.strip_prefix(top).unwrap_or(path))).collect())
    }

    /// Writes that snapshot as frames, which can be done once.
    pub fn export(&self, out: &mut dyn Write, name_of: NameOf) -> Result<()> {
        spool::export(&self.spool()?, out, name_of)
    }

    fn spool(&self) -> Result<Dir> {
        Dir::open(&self.path(&spool_name()))
    }

    /// Unpacks the folder `top` of a tar beside the snapshots. Root or a container engine follows links at the
    /// `followed` paths, so the backup may have only those that the live data has. Gives the others, which are left out.
    pub fn stage(&self, top: &Path, tar: impl Read, followed: &[String], number_of: NumberOf) -> Result<Vec<String>> {
        self.discard_transfers()?;
        let staged = self.make_home()?.make(STAGED_TAG.to_string())?;
        crate::fsx::flushing(staged.path(), || dir::unpack(tar, top, &staged, number_of))?;
        let (external, mut dropped) = (format!("{EXTERNAL}/*"), Vec::new());
        for pattern in followed.iter().chain(self.record.owns()).chain([&external]) {
            for path in expand(&staged, pattern)? {
                for path in path.ancestors() {
                    dropped.extend(self.drop_new_link(&staged, path)?.then(|| self.seen(path)));
                }
            }
        }
        Ok(dropped)
    }

    /// Says whether there was one.
    fn drop_new_link(&self, staged: &Dir, path: &Path) -> Result<bool> {
        let Some((folder, target)) = link_at(staged, path)? else { return Ok(false) };
        let live = Dir::find(&self.volume.data())?.map(|data| link_at(&data, path)).transpose()?.flatten();
        let is_new = live.is_none_or(|(_, live)| live != target);
        is_new.then(|| dir::remove(&folder, path.file_name().unwrap_or_default())).transpose()?;
        Ok(is_new)
    }

    /// Puts what is staged in the place of the data, and says what it has not restored. The app is stopped.
    pub fn put_staged(&self) -> Result<Vec<String>> {
        self.volume.create()?;
        let (home, staged) = (self.make_home()?, Dir::open(&self.path(&STAGED_TAG.to_string()))?);
        let mut index = SnapshotIndex { owns: self.record.owns().to_vec(), ..SnapshotIndex::default() };
        // A tree comes after the one that has its link.
        for tree in Extent::of(&self.volume, self.record.owns())?.trees.iter().skip(1).rev() {
            let (Some(folder), Some(name)) = (tree.path.parent(), tree.path.file_name()) else { continue };
            if staged.descend(&tree.path)?.is_some() {
                let folder = staged.descend(folder)?.context("a staged folder is gone")?;
                folder.rename(name, &home, link_name(STAGED_TAG, index.links.len()))?;
                sys::symlinkat(fs_err::read_link(self.volume.data().join(&tree.path))?, &folder, name)?;
                let (target, user) = (tree.root.path().to_owned(), tree.root.stat.owner.0);
                index.links.push(SnapshotLink { path: tree.path.clone(), target, user });
            }
        }
        document::save(&self.index_path(STAGED_TAG), 0o600, &index)?;
        self.restore(STAGED_TAG, false)
    }

    /// Removes the snapshot of a backup, and what is staged of one. Says what stays.
    pub fn discard_transfers(&self) -> Result<Vec<String>> {
        self.discard(&[BACKUP_TAG, STAGED_TAG])
    }

    fn seen(&self, path: &Path) -> String {
        shown(&self.volume.layout.data_dir(self.volume.app).join(path))
    }
}

/// It is a draft for good, since nothing is restored from it.
fn spool_name() -> String {
    format!(".{BACKUP_TAG}.new-spool")
}

/// A path, or for `FOLDER/*` that folder and each entry in it.
fn expand(root: &Dir, pattern: &str) -> Result<Vec<PathBuf>> {
    let Some(folder) = pattern.strip_suffix("/*").map(Path::new) else { return Ok(vec![pattern.into()]) };
    let names = root.descend(folder)?.map(|it| it.names()).transpose()?.unwrap_or_default();
    Ok(names.iter().map(|name| folder.join(name)).chain([folder.to_owned()]).collect())
}

/// The folder and the target of the link at a path, if one is there.
fn link_at(root: &Dir, path: &Path) -> Result<Option<(Dir, std::ffi::CString)>> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Ok(None) };
    let Some(folder) = root.descend(folder)? else { return Ok(None) };
    let is_link = folder.entry(name)?.is_some_and(|entry| entry.stat.kind() == FileType::Symlink);
    let target = is_link.then(|| sys::readlinkat(&folder, name, Vec::new())).transpose()?;
    Ok(target.map(|target| (folder, target)))
}
