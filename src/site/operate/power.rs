//! `start`, `stop` and `restart`.

use anyhow::{Result, bail};

use super::selection::{Selection, installed, select};
use crate::error::{Failed, Refused};
use crate::install::Op;
use crate::machine::Machine;
use crate::runtime::Node;
use crate::service::Backend;
use crate::site::handle::Site;
use crate::site::{groups, volumes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    Start,
    Stop,
    Restart,
}

/// Stops or starts an app, a machine or, with no name, everything.
pub(crate) fn switch(site: &mut Site, name: Option<&str>, switch: Switch) -> Result<()> {
    let selected = select(site, name)?;
    site.lock()?;
    if switch != Switch::Stop {
        let mut problems = Vec::new();
        for app in selected.apps.iter().filter(|app| app.node.is_host()) {
            problems.extend(volumes::problem(site, &app.node, app.name())?);
        }
        Refused::if_any(&problems)?;
    }
    let (action, switched) = match switch {
        Switch::Start => ("start", start(site, &selected)),
        Switch::Stop => ("stop", stop(site, &selected)),
        Switch::Restart => ("restart", stop(site, &selected).and_then(|()| start(site, &selected))),
    };
    let (record, result) =
        (installed(site)?.audit_record(site.product(), action), if switched.is_ok() { "ok" } else { "failed" });
    let recorded = record.append(site.layout(), result, name.unwrap_or_default());
    switched.and(recorded).map_err(|error| Failed(format!("{error:#}")).into())
}

fn stop(site: &mut Site, Selection { machines, apps }: &Selection) -> Result<()> {
    let powered_off: Vec<&Machine> = machines.iter().filter(|machine| machine.is_owned()).collect();
    for group in groups::of(apps).rev() {
        // A machine stops its own apps as it shuts down.
        let is_off =
            |machine: &Machine| powered_off.contains(&machine) || matches!(machine.is_running(&site.host), Ok(false));
        if !site.machine_of(&group[0].node).is_some_and(is_off) {
            group.iter().rev().for_each(|app| site.events().task(format!("Stopping {}", app.name())));
            groups::stop(site, group)?;
        }
    }
    for machine in powered_off {
        site.events().task(format!("Shutting down machine {}", machine.name()));
        groups::announce_stop(site, apps.iter().filter(|app| app.node.machine() == Some(machine.name())));
        site.links.close(machine.name());
        machine.power().stop(&site.host)?;
    }
    Ok(())
}

fn start(site: &mut Site, Selection { machines, apps }: &Selection) -> Result<()> {
    for machine in machines {
        // Any request powers it on, and waits until it has booted.
        site.executor(&Node::Machine(machine.name().to_owned())).call::<Backend>(Op::Manager)?;
    }
    for group in groups::of(apps) {
        for app in group {
            site.events().task(format!("Starting {} and waiting until it is healthy", app.name()));
            if let Some(problem) = volumes::problem(site, &app.node, app.name())? {
                bail!(problem);
            }
            site.runtime(app).start()?;
        }
        group.iter().try_for_each(|app| groups::await_start(site, app))?;
    }
    Ok(())
}
