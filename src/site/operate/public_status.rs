//! `status` for an account that cannot read the state. It takes no lock, and says what it cannot check.

use anyhow::Result;

use super::status::{AppStatus, MachineStatus, Status};
use crate::certificate::Summary;
use crate::event::Events;
use crate::install::{Condition, probe};
use crate::layout::Layout;
use crate::product::{Health, Version};
use crate::service::{self, Backend, Manager};
use crate::site::certificates::Certificate;
use crate::site::summary;
use crate::state::schema::{Stored, v1};

/// `None` for the account that owns the site, and where there is no summary to go by.
pub fn public_status(layout: &Layout, product: &str, events: &Events) -> Result<Option<Status>> {
    let Some((summary, is_current)) = summary::read(layout, product)? else { return Ok(None) };
    let mut unchecked = Vec::new();
    if !is_current {
        unchecked
            .push("whether this is what is installed now: a change may have begun since it was recorded".to_owned());
    }
    if summary.apps.iter().any(|app| app.has_files) {
        unchecked.push("whether configuration files are edited".to_owned());
    }
    let machines: Vec<_> = summary.machines.into_iter().map(|machine| of_machine(layout, machine)).collect();
    for MachineStatus { name, running, .. } in &machines {
        match running {
            None => unchecked.push(format!("whether machine {name} runs")),
            Some(true) => unchecked.push(format!("whether machine {name} is paused")),
            Some(false) => {}
        }
    }
    let apps: Vec<_> = summary.apps.into_iter().map(|app| of_app(layout, app, &machines)).collect();
    let unknown = apps.iter().filter(|app| matches!(app.condition, Condition::Unknown(_)));
    unchecked.extend(unknown.map(|app| format!("the health of app {}", app.name)));

    let certificate =
        |v1::CertificateSummary { name, own, chain }| Ok(Certificate { name, own, summary: Summary::of(&chain)? });
    let certificates = summary.certificates.into_iter().map(certificate).collect::<Result<Vec<_>>>()?;
    certificates.iter().filter_map(Certificate::warning).for_each(|warning| events.warn(warning));
    let is_up = |machine: &MachineStatus| match machine.running {
        Some(running) => running,
        None => apps.iter().any(|app| app.machine.as_ref() == Some(&machine.name)),
    };
    Ok(Some(Status {
        product: product.to_owned(),
        version: Some(Version::from_stored(summary.version)),
        previous: summary.previous.map(Version::from_stored),
        digest: summary.digest,
        healthy: is_current && machines.iter().all(is_up) && apps.iter().all(|app| app.condition == Condition::Healthy),
        unfinished: None,
        locked_by: None,
        machines,
        apps,
        certificates,
        kept_data: Vec::new(),
        unchecked,
    }))
}

fn of_machine(layout: &Layout, machine: v1::MachineSummary) -> MachineStatus {
    let status =
        |(manager, name): (_, String)| Manager::new(Backend::from_stored(manager), layout).public_status(&name).ok();
    MachineStatus {
        name: machine.name,
        running: machine.service.and_then(status).map(|status| matches!(status, service::Status::Running { .. })),
        paused: None,
        summary: machine.description,
        console: machine.console.into(),
    }
}

fn of_app(layout: &Layout, app: v1::AppSummary, machines: &[MachineStatus]) -> AppStatus {
    let (manager, health) = (Backend::from_stored(app.manager), app.health.map(Health::from_stored));
    let check = || health.as_ref().map(|health| probe::over_network(health, health.try_secs()));
    let unknown = |why: &str| Condition::Unknown(why.to_owned());
    let condition = match machines.iter().find(|machine| app.machine.as_ref() == Some(&machine.name)) {
        Some(MachineStatus { running: Some(false), .. }) => Condition::Stopped,
        // It may fail from here and pass inside.
        Some(_) => match check() {
            Some(Ok(())) => Condition::Healthy,
            Some(Err(why)) => unknown(&format!("this account cannot look inside its machine, and from here: {why:#}")),
            None => unknown("this account cannot look inside its machine"),
        },
        None => match Manager::new(manager, layout).public_status(&app.name) {
            Ok(service::Status::Running { .. }) => match check() {
                Some(Err(why)) => Condition::Unhealthy(format!("{why:#}")),
                None if app.has_health_check => unknown("it runs, but this account cannot run its health check"),
                _ => Condition::Healthy,
            },
            Ok(service::Status::Failed(why)) => Condition::Failed(why),
            Ok(_) => Condition::Stopped,
            // Another program may answer on its port.
            Err(error) => match check() {
                Some(Err(why)) => Condition::Unhealthy(format!("{why:#}")),
                Some(Ok(())) => unknown(&format!("its port passes the health check, but {error:#}")),
                None => unknown(&format!("{error:#}")),
            },
        },
    };
    AppStatus {
        name: app.name,
        machine: app.machine,
        manager: manager.to_string(),
        condition,
        addresses: app.addresses,
        services: Vec::new(),
        edited: Vec::new(),
        deleted: Vec::new(),
    }
}
