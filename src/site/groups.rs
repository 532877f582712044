//! Installed apps that start and stop together.

use anyhow::Result;

use super::handle::Site;
use crate::install::Op;
use crate::runtime::{self, App};

/// Divides apps, in the order in which they start, into groups. One that declares no `writes` is a group of its own.
pub(super) fn of(apps: &[App]) -> impl DoubleEndedIterator<Item = &[App]> {
    apps.chunk_by(|one, next| one.plan.group.is_some() && (&one.node, one.plan.group) == (&next.node, next.plan.group))
}

/// Stops a group, and waits until all of it is gone.
pub(super) fn stop(site: &mut Site, group: &[App]) -> Result<()> {
    announce_stop(site, group);
    match group {
        [first, _, ..] if runtime::class_of(first).uses_node => {
            site.executor(&first.node).call(Op::StopTogether(group.iter().map(|app| app.plan.clone()).collect()))
        }
        _ => group.iter().rev().try_for_each(|app| site.runtime(app).stop()),
    }
}

pub(super) fn announce_stop<'a>(site: &Site, apps: impl IntoIterator<Item = &'a App>) {
    apps.into_iter().for_each(|app| site.events().availability(app.name(), false));
}

/// For an app that has just been started.
pub(super) fn await_start(site: &mut Site, app: &App) -> Result<()> {
    site.runtime(app).wait_healthy()?;
    site.events().availability(app.name(), true);
    Ok(())
}
