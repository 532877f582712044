//! An app's folders.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fs_err::os::unix::fs::lchown;

use super::plan::AppPlan;
use super::software::{self, Staged};
use super::target::Target;
use super::{account, config, identity, image};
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
    config::write(layout, plan, account)?;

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
    let mut changed = (folders.into_iter().filter(|folder| !folder.is_dir()))
        .chain((!switched).then(|| layout.app_dir(app)))
        .chain(config::missing(layout, plan));
    Ok(match changed.next() {
        Some(path) => Some(format!("{} is changed or missing", path.display())),
        None if image::is_missing(plan) => Some("its image is missing from podman".to_owned()),
        None if !target.manager(plan).installed_as(&plan.service) => {
            Some("its service is changed or disabled".to_owned())
        }
        None => None,
    })
}
