//! Having a running app read its files again.

use std::time::Duration;

use anyhow::{Context, Result};

use super::plan::AppPlan;
use super::target::Target;
use super::{account, config, hook};
use crate::product::Reload;

/// A signal has no answer. Until the app has acted on it, a health check would judge the old files.
const GRACE: Duration = Duration::from_secs(1);

pub(super) fn swap_files(target: &Target, from: &AppPlan, to: &AppPlan) -> Result<()> {
    config::swap(&target.layout, from, to, account::of(to.service.user.as_deref())?.as_ref())?;
    crate::fsx::sync_all_of(&target.layout.config_dir(to.name()))
}

/// Gives the end of what the app's command printed.
pub(super) fn run(target: &Target, plan: &AppPlan) -> Result<String> {
    let (manager, service) = (target.manager(plan), &plan.service);
    match plan.reload.as_ref().context("the app has no `reload`")? {
        Reload::Signal(name) => {
            manager.signal(service, name)?;
            std::thread::sleep(GRACE);
            Ok(String::new())
        }
        Reload::Command(argv) => {
            let pid = if plan.manager.runs_podman() { 1 } else { manager.main_pid(service)? };
            let printed = hook::run(
                &manager,
                service,
                argv,
                &[("MAINPID".to_owned(), pid.to_string())],
                plan.hooks.timeout_secs,
            )?;
            // The command may only have sent a signal.
            std::thread::sleep(GRACE);
            Ok(printed)
        }
    }
}
