//! An app's configuration files. Only a file that holds just what Knarr wrote is ever replaced or deleted.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io::{Read, Write};
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err::os::unix::fs::chown;
use serde::{Deserialize, Serialize};

use super::plan::{AppPlan, ConfigFile, Content};
use crate::fsx;
use crate::layout::Layout;
use crate::nofollow::{self, Found};
use crate::service::Account;
use crate::sha256::Sha256;

/// What follows a file's name in the name of its saved edit.
pub(crate) const SAVED_SUFFIX: &str = ".knarr-save";
/// No file that Knarr writes is larger. An app can make its own secret file any size.
const LARGEST: u64 = 256 << 20;

/// A configuration file that is not as Knarr wrote it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    /// Its name within the app's configuration folder.
    pub name: String,
    pub path: PathBuf,
    pub deleted: bool,
}

/// An edited file, and the free name beside it that it is to get.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Save {
    pub path: PathBuf,
    pub saved_as: PathBuf,
    pub secret: bool,
}

#[derive(PartialEq)]
enum Condition {
    Missing,
    Pristine,
    Edited,
}

fn examine(path: &Path, wanted: &ConfigFile) -> Result<Condition> {
    let file = match nofollow::open(path)? {
        Found::Nothing => return Ok(Condition::Missing),
        Found::Other => return Ok(Condition::Edited),
        Found::File(file) => file,
    };
    let read = |limit: u64| {
        let mut bytes = Vec::new();
        file.take(limit).read_to_end(&mut bytes).map(|_| bytes)
    };
    let same = match wanted.known() {
        Content::Bytes(content) => read(content.len() as u64 + 1)? == content,
        Content::Digest(digest) => hex::encode(Sha256::digest(read(LARGEST)?)) == digest,
        Content::Unknown => true,
    };
    Ok(if same { Condition::Pristine } else { Condition::Edited })
}

/// The plan's files that are edited or deleted.
pub(super) fn edits(layout: &Layout, plan: &AppPlan) -> Result<Vec<Edit>> {
    let mut edits = Vec::new();
    for (name, file) in &plan.files {
        let path = layout.config_dir(plan.name()).join(name);
        let condition = examine(&path, file)?;
        let deleted = condition == Condition::Missing;
        edits.extend((condition != Condition::Pristine).then(|| Edit { name: name.clone(), path, deleted }));
    }
    Ok(edits)
}

/// The first of the plan's files that is not there.
pub(super) fn missing(layout: &Layout, plan: &AppPlan) -> Option<PathBuf> {
    plan.files.keys().map(|name| layout.config_dir(plan.name()).join(name)).find(|path| !fsx::exists(path))
}

/// Writes the plan's files, but for those that are edited. A secret one is for `account` alone, edited or not.
pub(super) fn write(layout: &Layout, plan: &AppPlan, account: Option<&Account>) -> Result<()> {
    write_over(layout, &BTreeMap::new(), plan, account)
}

/// Goes from one plan's files to another's under an app that runs. The folder stays, as a container has it mounted.
pub(super) fn swap(layout: &Layout, from: &AppPlan, to: &AppPlan, account: Option<&Account>) -> Result<()> {
    let config = layout.config_dir(to.name());
    let mut dropped = from.files.iter().filter(|(name, _)| !to.files.contains_key(*name));
    dropped.try_for_each(|(name, file)| remove_file(&config, name, file))?;
    write_over(layout, &from.files, to, account)
}

fn write_over(
    layout: &Layout,
    older: &BTreeMap<String, ConfigFile>,
    plan: &AppPlan,
    account: Option<&Account>,
) -> Result<()> {
    let config = layout.config_dir(plan.name());
    fsx::make_dir(&config, 0o750)?;
    chown(&config, None, account.map(|account| account.gid))?;
    for (name, file) in &plan.files {
        let (path, owner) = (config.join(name), account.filter(|_| file.secret));
        let (uid, gid) = owner.map(|owner| (owner.uid, owner.gid)).unzip();
        let is_due = match (examine(&path, file)?, older.get(name)) {
            (Condition::Edited, Some(older)) => examine(&path, older)? == Condition::Pristine,
            (Condition::Pristine, Some(older)) => older != file,
            (found, _) => found != Condition::Edited,
        };
        if is_due {
            fsx::replace_with(&path, if file.secret { 0o600 } else { 0o644 }, |draft| {
                draft.write_all(file.content.as_ref())?;
                Ok(fchown(draft, uid, gid)?)
            })?;
        } else if file.secret {
            restrict(&path, uid, gid)?;
        }
    }
    Ok(())
}

/// Gives a regular file a secret's mode, and this owner.
fn restrict(path: &Path, uid: Option<u32>, gid: Option<u32>) -> Result<()> {
    if let Found::File(file) = nofollow::open(path)? {
        file.set_permissions(Permissions::from_mode(0o600))?;
        fchown(&file, uid, gid)?;
    }
    Ok(())
}

/// Removes the plan's files, but for those that are edited, and the folders that this leaves empty.
pub(super) fn remove(layout: &Layout, plan: &AppPlan) -> Result<()> {
    let config = layout.config_dir(plan.name());
    plan.files.iter().try_for_each(|(name, file)| remove_file(&config, name, file))?;
    fsx::remove_if_empty(&config);
    Ok(())
}

fn remove_file(config: &Path, name: &str, file: &ConfigFile) -> Result<()> {
    let path = config.join(name);
    if examine(&path, file)? == Condition::Pristine {
        fs_err::remove_file(&path)?;
    }
    if fsx::exists(&fsx::draft_of(&path)) {
        fsx::remove(&fsx::draft_of(&path))?;
    }
    path.ancestors().skip(1).take_while(|folder| *folder != config).for_each(fsx::remove_if_empty);
    Ok(())
}

/// The edits that cannot stay in place when an app goes from `old` to `new`: those of files that differ between the two.
/// With `begun`, an earlier run may have written the new files.
pub(super) fn to_save(layout: &Layout, old: Option<&AppPlan>, new: Option<&AppPlan>, begun: bool) -> Result<Vec<Save>> {
    let mut saves: Vec<Save> = Vec::new();
    for (plan, name) in old.into_iter().chain(new).flat_map(|plan| plan.files.keys().map(move |name| (plan, name))) {
        let path = layout.config_dir(plan.name()).join(name);
        let versions = [old, new].map(|plan| plan?.files.get(name));
        let unchanged = matches!(versions, [Some(old), Some(new)] if old.content == new.content);
        // A resumed change finds the new release's folder where the old one had a file.
        let below = |other: &String| other != name && Path::new(other).starts_with(name);
        let is_folder = new.is_some_and(|new| new.files.keys().any(below)) && path.is_dir();
        let mut edited = !unchanged && !is_folder && saves.iter().all(|save| save.path != path);
        for file in versions.iter().flatten().take(if begun { 2 } else { 1 }) {
            edited = edited && examine(&path, file)? == Condition::Edited;
        }
        if edited {
            let secret = versions.iter().flatten().any(|file| file.secret);
            saves.push(Save { saved_as: free_name(&path, &saves), path, secret });
        }
    }
    Ok(saves)
}

/// The names that the saved edits of a file get, in order.
pub(super) fn saved_names(path: &Path) -> impl Iterator<Item = PathBuf> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    // A name has at most 255 bytes, and a draft's is longer still.
    let stem = format!("{}{SAVED_SUFFIX}", &name[..name.floor_char_boundary(225)]);
    (1..).map(move |count: u64| path.with_file_name(if count == 1 { stem.clone() } else { format!("{stem}.{count}") }))
}

fn free_name(path: &Path, planned: &[Save]) -> PathBuf {
    let is_free = |name: &PathBuf| !fsx::exists(name) && planned.iter().all(|save| save.saved_as != *name);
    saved_names(path).find(is_free).expect("the names have no end")
}

/// Gives an edited file its other name. A secret is taken from the app's account, whose number may go to another.
pub(super) fn save(Save { path, saved_as, secret }: &Save) -> Result<()> {
    if *secret {
        restrict(path, Some(rustix::process::geteuid().as_raw()), Some(rustix::process::getegid().as_raw()))?;
    }
    move_unless_taken(path, saved_as)
}

/// Renames what is there, unless that would replace something.
pub(super) fn move_unless_taken(from: &Path, to: &Path) -> Result<()> {
    if fsx::exists(from) && !fsx::exists(to) { fsx::rename(from, to) } else { Ok(()) }
}
