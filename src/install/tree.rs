//! An app's folders and configuration files.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fs_err::os::unix::fs::{chown, lchown};

use super::plan::AppPlan;
use super::software::{self, Staged};
use super::target::Target;
use super::{account, identity, image};
use crate::layout::Layout;
use crate::service::Account;
use crate::{fsx, process};

/// Makes all that the app's process expects to find. The switch to its release comes last.
pub(super) fn prepare(target: &Target, plan: &AppPlan) -> Result<()> {
    let (layout, app) = (&target.layout, plan.name());
    let account = account::of(plan.service.user.as_deref())?;
    let account = account.as_ref();
    for (seen, real) in target.volume(app).folders() {
        fsx::make_dir(&real, 0o750)?;
        if target.separate_data {
            fsx::remove_if_empty(&seen);
            // A small image has no /var/log.
            seen.parent().into_iter().try_for_each(|parent| fsx::make_dir(parent, 0o755))?;
            fsx::link(&seen, &real)
                .with_context(|| format!("{} holds something else; have the app renamed", seen.display()))?;
        }
        change_owner(&real, account)?;
    }
    identity::mint(&layout.identity_dir(app), app)?;
    change_owner(&layout.identity_dir(app), account)?;

    let config = layout.config_dir(app);
    fsx::make_dir(&config, 0o750)?;
    chown(&config, None, account.map(|account| account.gid))?;
    for (name, file) in &plan.files {
        let path = config.join(name);
        fsx::write(&path, if file.secret { 0o600 } else { 0o644 }, &file.content)?;
        if let Some(account) = account.filter(|_| file.secret) {
            chown(&path, Some(account.uid), Some(account.gid))?;
        }
    }

    fsx::link(&layout.app_dir(app), &Path::new("releases").join(&plan.release))?;
    let exec = &plan.service.exec;
    let runs = plan.manager.runs_images() || process::is_executable(Path::new(exec));
    ensure!(runs, "app {app} cannot run: {exec} is missing or not executable");
    fsx::sync_all_of(&layout.state_dir())
}

/// Gives the account all that the folder's former owner had. A new system may number its accounts differently.
fn change_owner(folder: &Path, account: Option<&Account>) -> Result<()> {
    let was = fs_err::metadata(folder)?;
    let Some(account) = account.filter(|account| (was.uid(), was.gid()) != (account.uid, account.gid)) else {
        return Ok(());
    };
    // The folder itself comes last, so an interrupted run is taken up again.
    for entry in walkdir::WalkDir::new(folder).contents_first(true) {
        let entry = entry?;
        let meta = fs_err::symlink_metadata(entry.path())?;
        let uid = (meta.uid() == was.uid()).then_some(account.uid);
        lchown(entry.path(), uid, (meta.gid() == was.gid()).then_some(account.gid))?;
    }
    Ok(())
}

/// Removes the files that Knarr wrote, and the folders that this leaves empty.
pub(super) fn remove_config(layout: &Layout, plan: &AppPlan) -> Result<()> {
    let config = layout.config_dir(plan.name());
    for path in plan.files.keys().map(|name| config.join(name)) {
        fsx::remove(&path)?;
        fsx::remove(&fsx::draft_of(&path))?;
        path.ancestors().skip(1).take_while(|folder| folder.starts_with(&config)).for_each(fsx::remove_if_empty);
    }
    fsx::remove_if_empty(&config);
    Ok(())
}

/// The first thing that is not as the plan has it.
pub(super) fn drift(target: &Target, plan: &AppPlan) -> Result<Option<String>> {
    let (layout, app) = (&target.layout, plan.name());
    match software::examine(layout, app, &plan.release)? {
        Staged::Whole => {}
        Staged::Damaged(file) => return Ok(Some(format!("{file} is changed or missing"))),
        Staged::Nothing | Staged::Other => return Ok(Some("its software is missing".to_owned())),
    }
    let folders = [layout.data_dir(app), layout.log_dir(app), layout.config_dir(app), layout.identity_dir(app)];
    let switched = std::fs::read_link(layout.app_dir(app)).is_ok_and(|release| release.ends_with(&plan.release));
    let files = plan.files.iter().map(|(name, file)| (layout.config_dir(app).join(name), file));
    let mut changed =
        (folders.into_iter().filter(|folder| !folder.is_dir())).chain((!switched).then(|| layout.app_dir(app))).chain(
            files
                .filter(|(path, file)| !std::fs::read(path).is_ok_and(|is| is == file.content.as_ref()))
                .map(|(path, _)| path),
        );
    Ok(match changed.next() {
        Some(path) => Some(format!("{} is changed or missing", path.display())),
        None if image::is_missing(plan) => Some("its image is missing from podman".to_owned()),
        None if !target.manager(plan).installed_as(&plan.service) => {
            Some("its service is changed or disabled".to_owned())
        }
        None => None,
    })
}
