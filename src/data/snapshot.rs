//! An app's snapshots: `snapshots/APP/TAG`, a plain copy of its data folder.
//!
//! Where the data has links or mounts, `TAG.json` lists them, and `TAG.link-N` is what lay behind each link that it owns.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::draft::{Draft, is_draft};
use super::exclusions::Exclusions;
use super::record::Record;
use super::replace::{Destination, moving};
use super::survey::{Extent, Tree, abridged, open_without_links};
use super::volume::Volume;
use super::{contents, marker, mounts};
use crate::dir::{self, Dir, shown};
use crate::fsx;
use crate::state::document;
use crate::state::schema::v2::{SnapshotIndex, SnapshotLink};

/// The snapshots of a volume that has a record.
pub struct Snapshots<'a> {
    pub(super) volume: Volume<'a>,
    pub(super) record: &'a Record,
}

impl<'a> Snapshots<'a> {
    pub fn of(volume: Volume<'a>, record: &'a Record) -> Self {
        Self { volume, record }
    }

    /// Copies the data while the app runs, so that [`Self::take`] has only the difference to copy.
    pub fn draft(&self, excluded: &Exclusions, tag: u64) -> Result<()> {
        // A running app can move a folder from under the walk. What is wrong for good, `take` reports.
        let Some(extent) = (0..3).find_map(|_| self.extent(excluded).ok()) else { return Ok(()) };
        Draft { home: &self.make_home()?, tag }.make(&extent)
    }

    /// A snapshot has its name only once it is whole. The app is stopped.
    pub fn take(&self, excluded: &Exclusions, tag: u64) -> Result<()> {
        let (volume, snapshot) = (&self.volume, self.path(&tag.to_string()));
        volume.create()?;
        let (home, extent) = (self.make_home()?, self.extent(excluded)?);
        self.remove(|name| is_of(name, tag) && !is_draft(name))?;
        let (copies, mut links) = (Draft { home: &home, tag }.finish(&extent)?, Vec::new());
        for (tree, copy) in extent.trees.iter().zip(&copies).skip(1) {
            home.rename(copy, &home, link_name(tag, links.len()))?;
            let (target, user) = (tree.root.path().to_owned(), tree.root.stat.owner.0);
            links.push(SnapshotLink { path: tree.path.clone(), target, user });
        }
        let foreign = extent.foreign.iter().map(|(path, what)| (path.to_string_lossy().into_owned(), what.clone()));
        let Record { owns, mounts, .. } = volume.refresh(self.record.clone())?;
        let index = SnapshotIndex { owns, mounts, links, foreign: foreign.collect(), spared: excluded.spared.clone() };
        if index != SnapshotIndex::default() {
            document::save(&self.index_path(tag), 0o600, &index)?;
        }
        home.sync_file_system()?;
        fsx::rename(&self.path(copies.first().context("the data folder is gone")?), &snapshot)
    }

    fn extent(&self, excluded: &Exclusions) -> Result<Extent> {
        Extent::of_snapshot(&self.volume, self.record.owns(), excluded, |_, _| true)
    }

    pub(super) fn make_home(&self) -> Result<Dir> {
        fsx::make_dir(&self.volume.layout.state_dir().join("snapshots"), 0o700)?;
        fsx::make_dir(&self.volume.snapshots(), 0o700)?;
        Dir::open(&self.volume.snapshots())
    }

    /// Puts a snapshot in the place of the data, and says what it has not restored. With `keep`, the snapshot stays;
    /// without, a missing one was either never finished or is restored already.
    pub fn restore(&self, tag: u64, keep: bool) -> Result<Vec<String>> {
        let name = tag.to_string();
        let mut left_over = Vec::new();
        match [name.clone(), moving(&name)].iter().map(|name| self.path(name)).find(|path| path.exists()) {
            Some(snapshot) => left_over = self.put_back(tag, &Dir::open(&snapshot)?, keep)?,
            None => ensure!(!keep, "the snapshot {} is gone; use --keep-data", self.path(&name).display()),
        }
        left_over.extend(self.remove(|name| !keep && is_of(name, tag))?);
        self.tidy();
        Ok(left_over)
    }

    fn put_back(&self, tag: u64, snapshot: &Dir, keep: bool) -> Result<Vec<String>> {
        let (volume, home) = (&self.volume, Dir::open(&self.volume.snapshots())?);
        let index: SnapshotIndex = document::load(&self.index_path(tag))?;
        let owns = if keep { self.record.owns() } else { &index.owns };
        if !keep {
            // After a power cut, the disk may not have come back.
            let marked = marker::read(snapshot).is_some();
            let then = Record { marked, mounts: index.mounts.clone(), owns: Vec::new(), ..self.record.clone() };
            let is_gone = |mount: &&PathBuf| !mounts::is_mount_point(mount) && !contents::is_used(mount);
            if let Some(mount) = index.mounts.iter().find(is_gone) {
                bail!("the disk with the data of {} is not mounted at {}", volume.app, shown(mount));
            }
            if let Some(problem) = volume.mismatch(&then)? {
                bail!(problem);
            }
        }
        fsx::make_dir(&volume.data(), 0o750)?;
        let spared = Exclusions { spared: index.spared.clone(), ..Exclusions::default() };
        let now = Extent::of_snapshot(volume, owns, &spared, |_, _| true)?;
        let mut restore =
            Restore { home: &home, index: &index, owns, keep, skipped: now.descriptions(), untidy: Vec::new() };
        restore.skipped.extend(index.foreign.values().cloned());
        let seen = |path: &Path| shown(&volume.layout.data_dir(volume.app).join(path));

        for (number, link) in index.links.iter().enumerate() {
            let current = now.trees.iter().find(|tree| tree.root.path() == link.target);
            let users = [link.user, now.trees[0].root.stat.owner.0];
            // An undo goes where the link led, whatever the failed release has made of it.
            let target = open_without_links(&link.target).filter(|target| users.contains(&target.stat.owner.0));
            match target.filter(|_| !keep || current.is_some()) {
                Some(target) => restore.tree(&link_name(tag, number), &link.path, &target, &seen)?,
                None => restore.skipped.push(format!("{} (a link to {})", seen(&link.path), shown(&link.target))),
            }
        }
        let is_new = |tree: &&Tree| !index.links.iter().any(|link| link.target == tree.root.path());
        for tree in now.trees.iter().skip(1).filter(is_new) {
            restore.skipped.push(format!("{} (a link to {})", seen(&tree.path), shown(tree.root.path())));
        }
        restore.tree(&tag.to_string(), Path::new(""), &now.trees[0].root, &seen)?;

        let Restore { skipped, untidy, .. } = restore;
        let skipped = abridged(skipped).into_iter().map(|place| format!("what lies behind {place} was not restored"));
        Ok(skipped.chain(untidy).collect())
    }

    /// The paths that a snapshot has spared.
    pub fn spared(&self, tag: u64) -> Result<Vec<String>> {
        document::load(&self.index_path(tag)).map(|index: SnapshotIndex| index.spared)
    }

    /// Removes every snapshot but these, and every draft. Says what it could not remove.
    pub fn prune(&self, keep: &[u64]) -> Result<Vec<String>> {
        let left_over = self.remove(|name| is_draft(name) || !keep.iter().any(|&tag| is_of(name, tag)))?;
        self.tidy();
        Ok(left_over)
    }

    /// Removes these snapshots with their drafts. Says what it could not remove.
    pub(super) fn discard(&self, tags: &[u64]) -> Result<Vec<String>> {
        let left_over = self.remove(|name| tags.iter().any(|&tag| is_of(name, tag)))?;
        self.tidy();
        Ok(left_over)
    }

    fn remove(&self, unwanted: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let (folder, mut left_over) = (self.volume.snapshots(), Vec::new());
        let Some(home) = Dir::find(&folder)? else { return Ok(left_over) };
        let names = home.names()?.into_iter().filter_map(|name| name.into_string().ok());
        let mut names: Vec<String> = names.filter(|name| tag_of(name).is_some()).collect();
        // No part of a snapshot may pass for the whole, so it loses its name first.
        names.sort_by_key(|name| name.parse::<u64>().is_err());
        for name in names.iter().map(String::as_str).filter(|name| unwanted(name)) {
            let doomed = if name.parse::<u64>().is_ok() { format!(".{name}.old") } else { name.to_owned() };
            let renamed = if doomed == name {
                Ok(())
            } else {
                dir::remove(&home, &doomed).and_then(|_| home.rename(name, &home, &doomed)).and_then(|()| home.sync())
            };
            match renamed.and_then(|()| dir::remove(&home, &doomed)) {
                Ok(mounts) => left_over.extend(mounts.iter().map(|it| format!("the mount {} stays", shown(it)))),
                Err(error) => left_over.push(format!("some of a snapshot stays ({error:#})")),
            }
        }
        Ok(left_over)
    }

    /// Removes the folders that hold no snapshot any more.
    fn tidy(&self) {
        self.volume.snapshots().ancestors().take(2).for_each(fsx::remove_if_empty);
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.volume.snapshots().join(name)
    }

    pub(super) fn index_path(&self, tag: u64) -> PathBuf {
        self.path(&format!("{tag}.json"))
    }
}

/// A restore under way.
struct Restore<'a> {
    home: &'a Dir,
    index: &'a SnapshotIndex,
    owns: &'a [String],
    keep: bool,
    /// The links and mounts behind which nothing is restored.
    skipped: Vec<String>,
    untidy: Vec<String>,
}

impl Restore<'_> {
    /// Restores `folder`, which the app sees at `path` in its data, from the entry `name` among the snapshots.
    fn tree(&mut self, name: &str, path: &Path, folder: &Dir, seen: &dyn Fn(&Path) -> String) -> Result<()> {
        let mut mounts = Vec::new();
        let is_owned = |mount: &Path| self.owns.iter().any(|owned| Path::new(owned) == path.join(mount));
        dir::walk(folder, |step| {
            mounts.extend((step.entry.is_mount && step.left.is_none()).then(|| step.path.to_owned()));
            Ok(!step.entry.is_mount || is_owned(step.path))
        })?;
        let whole = self.home.descend(name.as_ref())?;
        // Once the snapshot has begun to move, its mounts are restored already.
        for (mount, whole) in mounts.iter().filter(|mount| is_owned(mount)).zip(whole.iter().cycle()) {
            let was_foreign = self.index.foreign.contains_key(&*path.join(mount).to_string_lossy());
            let Some((source, target)) = whole.descend(mount)?.zip(folder.descend(mount)?).filter(|_| !was_foreign)
            else {
                self.skipped.push(format!("{} (a mount)", seen(&path.join(mount))));
                continue;
            };
            let inner =
                mounts.iter().filter(|inner| *inner != mount).filter_map(|inner| inner.strip_prefix(mount).ok());
            let destination = Destination { folder: &target, fixed: inner.map(Path::to_owned).collect() };
            self.untidy.extend(destination.copy_from(&source)?);
        }
        mounts.extend(
            self.index.spared.iter().filter_map(|it| Path::new(it).strip_prefix(path).ok()).map(Path::to_owned),
        );
        let destination = Destination { folder, fixed: mounts };
        self.untidy.extend(match whole {
            Some(whole) if self.keep || !whole.shares_mount_with(folder) => destination.copy_from(&whole)?,
            _ => destination.move_from(self.home, name)?,
        });
        Ok(())
    }
}

pub(super) fn link_name(tag: u64, number: usize) -> String {
    format!("{tag}.link-{number}")
}

/// The snapshot that an entry among the snapshots is a part of. Any other entry is someone else's.
fn tag_of(name: &str) -> Option<u64> {
    let id = fsx::id_of(name.as_ref());
    let is_part = |kind: &str| kind == "json" || kind.strip_prefix("link-").is_some_and(|it| it.parse::<u64>().is_ok());
    id.split_once('.').filter(|(_, kind)| is_part(kind)).map_or(id, |(tag, _)| tag).parse().ok()
}

fn is_of(name: &str, tag: u64) -> bool {
    tag_of(name) == Some(tag)
}
