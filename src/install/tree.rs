//! An app's folders.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::plan::AppPlan;
use super::software::{self, Staged};
use super::target::Target;
use super::{account, config, identity, image};
use crate::hardening::{fapolicyd, selinux};
use crate::service::Account;
use crate::{data, fsx, process};

/// Makes all that the app's process expects to find. The switch to its release comes last.
pub(super) fn prepare(target: &Target, plan: &AppPlan) -> Result<()> {
    let (layout, app) = (&target.layout, plan.name());
    let account = account::of(plan.service.user.as_deref())?;
    make_folders(target, plan, account.as_ref())?;
    config::write(layout, plan, account.as_ref())?;

    software::switch(layout, app, &plan.release)?;
    admit(target, plan)?;
    let exec = &plan.service.exec;
    let runs = plan.manager.runs_images() || process::is_executable(Path::new(exec));
    ensure!(runs, "app {app} cannot run: {exec} is missing or not executable");
    fsx::sync_all_of(&layout.state_dir())
}

/// What SELinux and fapolicyd ask of an app's folders. Either may have come after the release did.
fn admit(target: &Target, plan: &AppPlan) -> Result<()> {
    let (layout, app) = (&target.layout, plan.name());
    fapolicyd::lacks(&layout.app_dir(app)).then(|| fapolicyd::trust(&layout.app_dir(app))).transpose()?;
    let [(_, data), (_, logs)] = target.volume(app).folders();
    if plan.compose.is_some() {
        return selinux::share_with_containers(&data);
    }
    selinux::label(layout, &layout.config_dir(app))?;
    [data, logs].iter().try_for_each(|folder| selinux::label_if_wrong(layout, folder))
}

/// Makes the app's data and log folders and its identity.
pub(super) fn make_folders(target: &Target, plan: &AppPlan, account: Option<&Account>) -> Result<()> {
    let (layout, app) = (&target.layout, plan.name());
    let volume = target.volume(app);
    volume.create()?;
    for (seen, real) in volume.folders() {
        if target.separate_data {
            fsx::remove_if_empty(&seen);
            // A small image has no /var/log.
            seen.parent().into_iter().try_for_each(|parent| fsx::make_dir(parent, 0o755))?;
            fsx::link(&seen, &real)
                .with_context(|| format!("{} holds something else; have the app renamed", seen.display()))?;
        }
    }
    identity::mint(&layout.identity_dir(app), app)?;
    if let Some(account) = account {
        data::change_owner(&volume, &plan.owns, (account.uid, account.gid))?;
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
    // A definition from before the data had a mount of its own does not wait for one.
    let is_defined = || [&target.service(plan), &plan.service].iter().any(|it| target.manager(plan).installed_as(it));
    Ok(match changed.next() {
        Some(path) => Some(format!("{} is changed or missing", path.display())),
        None if fapolicyd::lacks(&layout.app_dir(app)) => Some("fapolicyd does not trust its programs".to_owned()),
        None if image::is_missing(plan) => Some("its image is missing from podman".to_owned()),
        None if !is_defined() => Some("its service is changed or disabled".to_owned()),
        None => None,
    })
}
