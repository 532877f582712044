//! Where one app's data, logs and identity lie, and whether they are what the site's record says.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::contents::is_used;
use super::record::{Found, Inventory, Record};
use super::{marker, mounts};
use crate::dir::{Dir, shown};
use crate::fsx;
use crate::layout::Layout;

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
            let place = if self.separate { self.layout.state_dir().join(kind).join(self.app) } else { seen.clone() };
            (seen, std::fs::canonicalize(&place).unwrap_or(place))
        })
    }

    pub(super) fn data(&self) -> PathBuf {
        let [(_, data), _] = self.folders();
        data
    }

    pub(super) fn snapshots(&self) -> PathBuf {
        self.layout.state_dir().join("snapshots").join(self.app)
    }

    /// Makes the data and log folders unless they exist, and marks them as the app's.
    pub fn create(&self) -> Result<()> {
        for (_, real) in self.folders() {
            fsx::make_dir(&real, 0o750)?;
            marker::write(&Dir::open(&real)?, self.app);
        }
        Ok(())
    }

    /// What the folders hold now.
    pub fn inventory(&self) -> Result<Inventory> {
        let [(seen_data, data), (seen_logs, logs)] = self.folders();
        let (identity, snapshots) = (self.layout.identity_dir(self.app), self.snapshots());
        let found = |path: &Path| {
            let folder = Dir::find(path)?;
            let (owner, marker) = (folder.as_ref().map(|it| it.stat.owner), folder.as_ref().and_then(marker::read));
            let mode = folder.map(|it| it.stat.permissions().bits());
            anyhow::Ok(Found { owner, mode, used: is_used(path), marker })
        };
        let places = [(&seen_data, &data), (&seen_logs, &logs), (&identity, &identity), (&snapshots, &snapshots)];
        Ok(Inventory {
            data: found(&data)?,
            logs: found(&logs)?,
            identity: found(&identity)?,
            occupied: places.iter().filter(|(_, real)| is_used(real)).map(|(seen, _)| shown(seen)).collect(),
            problem: self.unusable(),
        })
    }

    /// Why not even `--adopt` can make the folders the app's.
    fn unusable(&self) -> Option<String> {
        let app = self.app;
        self.folders().into_iter().find_map(|(seen, real)| {
            let seen = shown(&seen);
            if real.is_symlink() {
                Some(format!("{seen}, a folder of {app}, is a link that leads nowhere: mount its disk"))
            } else if fsx::exists(&real) && !real.is_dir() {
                Some(format!("app {app} needs the folder {seen}, which holds something else: move that file away"))
            } else if self.holds_the_site(&real) {
                Some(format!(
                    "{seen} leads to {}, which holds more than {app}: give it a folder of its own",
                    shown(&real)
                ))
            } else {
                let unmounted = !is_used(&real) && mounts::is_in_fstab(&real) && !mounts::is_mount_point(&real);
                unmounted.then(|| format!("the disk that /etc/fstab has for {seen} is not mounted: mount it"))
            }
        })
    }

    /// Whether a folder has the app's other folders, or Knarr's own, below it.
    pub(super) fn holds_the_site(&self, folder: &Path) -> bool {
        let Self { layout, app, .. } = self;
        let homes = [layout.data_dir(app), layout.log_dir(app), layout.software_dir(app), layout.config_dir(app)];
        let parents = homes.iter().filter_map(|home| home.parent()).map(Path::to_owned).chain([layout.state_dir()]);
        parents.filter_map(|parent| std::fs::canonicalize(parent).ok()).any(|parent| parent.starts_with(folder))
    }

    /// Why the folders are not those of the record, with the remedy. Most often a disk is not mounted.
    pub fn check(&self, record: &Record) -> Result<Option<String>> {
        let remedy = format!("Mount it, or give `install --adopt {}` to take the folder as it is", self.app);
        Ok(self.unusable().or(self.mismatch(record)?.map(|what| format!("{what}. {remedy}"))))
    }

    pub(super) fn mismatch(&self, record: &Record) -> Result<Option<String>> {
        let (app, data, seen) = (self.app, self.data(), self.layout.data_dir(self.app));
        let absent = |path: &Path, is: &str| {
            Some(format!("{} is {is}, so the disk with the data of {app} is not mounted", shown(path)))
        };
        let is = |path: &Path| if path.is_dir() { "empty" } else { "missing" };
        match Dir::find(&data)?.as_ref().and_then(marker::read) {
            Some(other) if other != app => {
                return Ok(Some(format!(
                    "{} has the data of {other:?}, so the disk of {app} is not mounted",
                    shown(&seen)
                )));
            }
            None if record.marked && !is_used(&data) => {
                return Ok(absent(&seen, if data.is_dir() { "empty and has lost its marker" } else { "missing" }));
            }
            _ => {}
        }
        for path in [PathBuf::new()].into_iter().chain(record.owns.iter().map(PathBuf::from)) {
            let (place, seen) = (data.join(&path).components().collect::<PathBuf>(), seen.join(&path));
            if place.is_symlink() && !place.exists() {
                return Ok(absent(&seen, "a link that leads nowhere"));
            }
            let real = std::fs::canonicalize(&place).unwrap_or(place);
            let is_gone = |mount: &PathBuf| real.starts_with(mount) && !mounts::is_mount_point(mount);
            // A plain folder in the data lies wherever the data does.
            let is_plain = real != data && real.starts_with(&data) && !record.mounts.contains(&real);
            if !is_plain && !is_used(&real) && record.mounts.iter().any(is_gone) {
                return Ok(absent(&seen, is(&real)));
            }
        }
        Ok(None)
    }

    /// The mount points that the data needs beyond that of Knarr's own state.
    pub fn mount_points(&self, owns: &[String]) -> Vec<PathBuf> {
        let (data, own) = (self.data(), mounts::mount_point_of(&self.layout.state_dir()));
        let places = owns.iter().map(|path| data.join(path)).chain([data.clone()]);
        let mut found: Vec<PathBuf> = places.filter_map(|place| mounts::mount_point_of(&place)).collect();
        found.retain(|mount| {
            Some(mount) != own.as_ref() && mount.to_str().is_some_and(|it| !it.contains(char::is_control))
        });
        found.sort();
        found.dedup();
        found
    }

    /// The record, with the marker and the mounts as they are now.
    pub fn refresh(&self, record: Record) -> Result<Record> {
        let marked = Dir::find(&self.data())?.as_ref().and_then(marker::read).is_some();
        Ok(Record { marked, mounts: self.mount_points(&record.owns), ..record.in_use() })
    }
}
