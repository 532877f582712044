//! Copies of an app's edited files on a machine's data disk, which outlives the system that has the files themselves.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::config;
use super::plan::AppPlan;
use super::target::Target;
use crate::{fsx, process};

fn folder(target: &Target, app: &str) -> PathBuf {
    target.layout.state_dir().join("edits").join(app)
}

/// Copies the edited files and the edits that were saved earlier, in place of any earlier copies.
pub(super) fn make(target: &Target, plan: &AppPlan) -> Result<()> {
    if !target.separate_data {
        return Ok(());
    }
    let (home, stash) = (target.layout.config_dir(plan.name()), folder(target, plan.name()));
    let edited = config::edits(&target.layout, plan)?.into_iter().filter(|edit| !edit.deleted);
    let mut paths: Vec<PathBuf> = edited.map(|edit| edit.path).collect();
    for path in plan.files.keys().map(|name| home.join(name)) {
        let first = config::saved_names(&path).next().unwrap_or_default();
        let is_saved = |other: &PathBuf| other.to_string_lossy().starts_with(&*first.to_string_lossy());
        paths.extend(fsx::entries(path.parent().unwrap_or(&home))?.into_iter().filter(is_saved));
    }
    discard(target, plan.name())?;
    for path in paths {
        fsx::make_dir(&stash, 0o700)?;
        copy(&path, &stash.join(path.strip_prefix(&home)?))?;
    }
    Ok(())
}

/// Puts the copies into the configuration folder of a new system, wherever that has nothing of the name.
pub(super) fn restore(target: &Target, app: &str) -> Result<()> {
    let (home, stash) = (target.layout.config_dir(app), folder(target, app));
    if !stash.exists() {
        return Ok(());
    }
    fsx::make_dir(&home, 0o750)?;
    for entry in walkdir::WalkDir::new(&stash) {
        let entry = entry?;
        let to = home.join(entry.path().strip_prefix(&stash)?);
        if !entry.file_type().is_dir() && !fsx::exists(&to) {
            copy(entry.path(), &to)?;
        }
    }
    Ok(())
}

/// For when the app is installed on a system that has its files.
pub(super) fn discard(target: &Target, app: &str) -> Result<()> {
    let stash = folder(target, app);
    fsx::remove(&stash)?;
    stash.parent().into_iter().for_each(fsx::remove_if_empty);
    Ok(())
}

/// Copies with mode and owner, and a link as a link. The copy has its name only once it is whole.
fn copy(from: &Path, to: &Path) -> Result<()> {
    let draft = fsx::draft_of(to);
    to.parent().into_iter().try_for_each(|parent| fsx::make_dir(parent, 0o755))?;
    fsx::remove(to)?;
    fsx::remove(&draft)?;
    process::command("cp").arg("-a").arg(from).arg(&draft).run()?;
    to.parent().into_iter().try_for_each(fsx::sync_all_of)?;
    fsx::rename(&draft, to)
}
