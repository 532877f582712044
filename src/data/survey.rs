//! What belongs to a volume: its folder, and what lies behind the links and mounts in it that `owns` names.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use super::contents::LOST_AND_FOUND;
use super::exclusions::{Exclusions, Filter};
use super::volume::Volume;
use crate::dir::{self, Dir, Step, shown};

/// A message names no more links and mounts than this.
const MOST_NAMED: usize = 10;

/// In an app's data: a folder that only root can enter, with links to data that the app uses but has not made.
pub(super) const EXTERNAL: &str = ".knarr-external";

/// The link to such data. If `owns` names it, that data is snapshotted whoever owns it, and is never deleted.
pub fn external_link(name: &str) -> String {
    format!("{EXTERNAL}/{name}")
}

/// What a plan says of a volume.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    /// The links and mounts that lead to more of the app's data.
    pub owned: Vec<String>,
    /// Those that lead to someone else's.
    pub foreign: Vec<String>,
    /// The room that a snapshot takes at first. A reflink takes none.
    pub bytes: u64,
    pub inodes: u64,
}

/// Checks an entry of `owns` or `transient`.
pub fn check_data_path(path: &str) -> Result<()> {
    let plain = path.split('/').all(|name| !["", ".", ".."].contains(&name)) && !path.contains(char::is_control);
    ensure!(plain, "{path:?} is no path within the app's data folder: write one such as \"wal\" or \"db/wal\"");
    Ok(())
}

/// A folder of the app's data: its own, or one behind a link. The mounts that it owns are a part of it.
pub(super) struct Tree {
    /// Where the app sees it, from its data folder.
    pub path: PathBuf,
    pub root: Dir,
    /// From `root`, each with whether the app owns it.
    pub mounts: Vec<(PathBuf, bool)>,
    excluded: Filter,
}

impl Tree {
    /// Whether a step of a walk from `root` is at the app's data.
    pub fn holds(&self, step: &Step) -> bool {
        if self.excluded.covers(&self.path, step) {
            return false;
        }
        let owned = |path: &Path| self.mounts.iter().any(|(mount, owned)| *owned && mount == path);
        let at_top = || step.path.parent().is_some_and(|parent| parent.as_os_str().is_empty() || owned(parent));
        if step.entry.is_mount { owned(step.path) } else { !(step.entry.name == LOST_AND_FOUND && at_top()) }
    }

    pub fn owned_mounts(&self) -> impl Iterator<Item = &Path> {
        self.mounts.iter().filter(|(_, owned)| *owned).map(|(path, _)| path.as_path())
    }
}

/// All of a volume's data.
#[derive(Default)]
pub(super) struct Extent {
    /// The data folder is the first. There is none if that is missing.
    pub trees: Vec<Tree>,
    /// Each link and mount that leads to someone else's files, from the data folder, with a description.
    pub foreign: Vec<(PathBuf, String)>,
}

impl Extent {
    pub fn of(volume: &Volume, owns: &[String]) -> Result<Self> {
        Self::of_snapshot(volume, owns, &Exclusions::default(), |_, _| true)
    }

    /// Only the trees and their own mounts, for which it need not look at all the data.
    pub fn owned(volume: &Volume, owns: &[String], excluded: &Exclusions) -> Result<Self> {
        let leads_there =
            |top: &Path, step: &Step| owns.iter().any(|it| Path::new(it).starts_with(top.join(step.path)));
        Self::of_snapshot(volume, owns, excluded, leads_there)
    }

    /// The same without what is `excluded`. `visit` sees each entry with its tree's path, and says whether to enter it.
    pub fn of_snapshot(
        volume: &Volume,
        owns: &[String],
        excluded: &Exclusions,
        mut visit: impl FnMut(&Path, &Step) -> bool,
    ) -> Result<Self> {
        let mut extent = Self::default();
        let Some(data) = Dir::find(&volume.data())? else { return Ok(extent) };
        let (owner, mut pending) = (data.stat.owner.0, vec![(PathBuf::new(), data)]);
        let mut ours = vec![volume.data()];
        let Volume { layout, app, .. } = volume;
        let [_, (_, logs)] = volume.folders();
        let others = [layout.software_dir(app), layout.config_dir(app), layout.identity_dir(app), logs];
        ours.extend(others.iter().filter_map(|folder| std::fs::canonicalize(folder).ok()));

        while let Some((path, root)) = pending.pop() {
            let excluded = Filter::new(excluded, owns);
            let mut tree = Tree { path, root: root.try_clone()?, mounts: Vec::new(), excluded };
            dir::walk_ahead(&root, |step| {
                let Step { entry, .. } = step;
                if step.left.is_some() || tree.excluded.covers(&tree.path, &step) {
                    return Ok(false);
                }
                let path = || tree.path.join(step.path);
                let is_named = || owns.iter().any(|owned| Path::new(owned) == path());
                let mut foreign = |what: String| {
                    extent.foreign.push((path(), format!("{} ({what})", shown(&layout.data_dir(app).join(path())))));
                };
                if entry.is_mount {
                    let owned = is_named() && entry.stat.is_dir();
                    if !owned {
                        foreign(
                            if is_named() { "a mount, but `owns` takes only folders" } else { "a mount" }.to_owned(),
                        );
                    }
                    tree.mounts.push((step.path.to_owned(), owned));
                } else if let Some(target) = outside_target(&step, &ours) {
                    let owner = Some(owner).filter(|_| !path().starts_with(EXTERNAL));
                    match is_named().then(|| open_owned(volume, &target, owner, &ours)) {
                        Some(Ok(folder)) => {
                            ours.push(target);
                            pending.push((path(), folder));
                        }
                        Some(Err(why)) => {
                            foreign(format!("a link to {}, which `owns` cannot take: {why}", shown(&target)))
                        }
                        None => foreign(format!("a link to {}", shown(&target))),
                    }
                }
                Ok(tree.holds(&step) && visit(&tree.path, &step))
            })?;
            extent.trees.push(tree);
        }
        Ok(extent)
    }

    pub fn descriptions(&self) -> Vec<String> {
        self.foreign.iter().map(|(_, description)| description.clone()).collect()
    }
}

/// The file or folder outside `ours` that a link leads to. It is only looked up, never opened.
fn outside_target(Step { parent, entry, .. }: &Step, ours: &[PathBuf]) -> Option<PathBuf> {
    if entry.stat.kind() != FileType::Symlink {
        return None;
    }
    let link = parent.proc_path(&entry.name);
    let text = std::fs::read_link(&link).ok()?;
    // It could leave only through another link or a mount, which is named by itself.
    if text.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return None;
    }
    link.metadata().ok().filter(|target| target.is_dir() || target.is_file())?;
    let target = std::fs::canonicalize(&link).unwrap_or(text);
    (!ours.iter().any(|folder| target.starts_with(folder))).then_some(target)
}

/// The app can point its link anywhere, so root goes only where the app's own account is the owner.
fn open_owned(volume: &Volume, target: &Path, owner: Option<u32>, ours: &[PathBuf]) -> Result<Dir, &'static str> {
    let folder = open_without_links(target).ok_or("it is not a folder with a name in UTF-8")?;
    if owner.is_some_and(|owner| folder.stat.owner.0 != owner) {
        Err("it has another owner than the data folder")
    } else if volume.holds_the_site(target) || ours.iter().any(|ours| ours.starts_with(target)) {
        Err("it holds more than the app's data")
    } else {
        Ok(folder)
    }
}

pub(super) fn open_without_links(path: &Path) -> Option<Dir> {
    path.to_str()?;
    Dir::open("/".as_ref()).ok()?.descend(path.strip_prefix("/").ok()?).ok()?
}

/// The first few of a list.
pub(super) fn abridged(mut names: Vec<String>) -> Vec<String> {
    names.sort();
    names.dedup();
    if names.len() > MOST_NAMED + 1 {
        let more = names.split_off(MOST_NAMED).len();
        names.push(format!("{more} more links or mounts"));
    }
    names
}

impl Survey {
    pub fn of(volume: &Volume, owns: &[String], excluded: &Exclusions) -> Result<Self> {
        let home = volume.snapshots().ancestors().find_map(|folder| Dir::open(folder).ok());
        let (mut bytes, mut inodes, mut reflinks) = (0, 0, dir::Reflinks::default());
        let extent = Extent::of_snapshot(volume, owns, excluded, |_, Step { parent, entry, .. }| {
            if entry.stat.is_dir() {
                bytes += entry.stat.disk_bytes;
            } else if !home.as_ref().is_some_and(|home| reflinks.are_possible(parent, home)) {
                bytes += entry.stat.disk_bytes / u64::from(entry.stat.links.max(1));
            }
            inodes += 1;
            true
        })?;
        let links = extent.trees.iter().skip(1).map(|tree| tree.path.clone());
        let mounts = extent.trees.iter().flat_map(|tree| tree.owned_mounts().map(|mount| tree.path.join(mount)));
        let owned = links.chain(mounts).map(|path| shown(&volume.layout.data_dir(volume.app).join(path))).collect();
        Ok(Self { owned, foreign: abridged(extent.descriptions()), bytes, inodes })
    }
}
