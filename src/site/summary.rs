//! What every account may know of an installed product. The state itself holds secrets, and is its owner's alone.
//!
//! The summary's file has the time of the product's folder. Every change touches that folder, also one by release 1,
//! which knows nothing of the summary. So a reader can tell whether it still holds, with no lock.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::Result;

use super::certificates;
use super::handle::Site;
use crate::fsx;
use crate::layout::Layout;
use crate::machine::Machine;
use crate::net::{self, Port};
use crate::product::{Health, Probe};
use crate::runtime::App;
use crate::state::document;
use crate::state::schema::{Stored, v1};

fn path(layout: &Layout, product: &str) -> PathBuf {
    layout.state_dir().join("status").join(format!("{product}.json"))
}

/// Writes the summary of the committed state, or removes it. Undoing must work on a full disk, and writes none.
pub(super) fn publish(site: &mut Site) -> Result<()> {
    let path = path(site.layout(), site.product());
    fsx::remove(&fsx::draft_of(&path))?;
    match of(site)? {
        Some(text) if site.journal.is_undoing() || holds(site, &text) => Ok(()),
        Some(text) => fsx::write(&path, 0o644, text),
        None => fsx::remove(&path).map(|()| path.parent().into_iter().for_each(fsx::remove_if_empty)),
    }
}

/// After the last write of a change: marks the summary as true, if it is.
pub(crate) fn confirm(site: &mut Site) -> Result<()> {
    if of(site)?.is_some_and(|text| holds(site, &text)) {
        let changed = fs_err::metadata(site.host.folder())?.modified()?;
        let file = fs_err::File::open(path(site.layout(), site.product()))?;
        if file.metadata()?.modified()? != changed {
            file.file().set_modified(changed)?;
        }
    }
    Ok(())
}

fn holds(site: &Site, text: &str) -> bool {
    std::fs::read(path(site.layout(), site.product())).is_ok_and(|written| written == text.as_bytes())
}

/// For an account that cannot read the state: the summary, and whether no change has begun since.
pub(super) fn read(layout: &Layout, product: &str) -> Result<Option<(v1::Summary, bool)>> {
    let (folder, path) = (layout.products_dir().join(product), path(layout, product));
    let is_closed = std::fs::read_dir(&folder).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
    if !is_closed || !path.exists() {
        return Ok(None);
    }
    let confirmed = fs_err::metadata(&path)?.modified()?;
    let summary = document::parse(&fs_err::read(&path)?, &path.display().to_string())?;
    Ok(Some((summary, confirmed == fs_err::metadata(&folder)?.modified()?)))
}

/// A product in a cluster has none, since other workstations change it.
fn of(site: &mut Site) -> Result<Option<String>> {
    let state = site.state().clone();
    let Some(current) = state.current.filter(|_| site.store.cluster().is_none()) else { return Ok(None) };
    let certificate = |it: certificates::Certificate| {
        let chain = ["cert", "ca"].iter().filter_map(|part| certificates::part(&current.answers, &it.name, part));
        v1::CertificateSummary { chain: chain.collect(), name: it.name, own: it.own }
    };
    let summary = v1::Summary {
        version: current.version.to_string(),
        previous: state.previous.map(|previous| previous.version.to_string()),
        digest: current.installer.clone(),
        machines: state.machines.values().map(|machine| of_machine(site, machine)).collect(),
        apps: state.apps.iter().map(|app| of_app(site, app)).collect(),
        certificates: certificates::describe_all(&current.answers)?.into_iter().map(certificate).collect(),
    };
    document::print(&summary).map(Some)
}

fn of_machine(site: &Site, machine: &Machine) -> v1::MachineSummary {
    let info = machine.info();
    v1::MachineSummary {
        name: info.name.to_owned(),
        // Another's description says where its BMC is.
        description: if machine.is_owned() { info.summary() } else { "not on this host".to_owned() },
        console: machine.console_log(&site.host).display().to_string(),
        service: info.service.map(|(manager, service)| (manager.to_stored(), service.name.clone())),
    }
}

fn of_app(site: &mut Site, app: &App) -> v1::AppSummary {
    let addresses = site.runtime(app).addresses();
    let health = app.plan.service.health.as_ref();
    v1::AppSummary {
        name: app.name().to_owned(),
        machine: app.node.machine().map(str::to_owned),
        manager: app.plan.manager.to_stored(),
        addresses: addresses.iter().map(|address| site.events().redact(address)).collect(),
        has_health_check: health.is_some() || app.plan.compose.is_some(),
        health: health
            .filter(|_| app.plan.compose.is_none())
            .and_then(|health| from_host(health, site.machine_of(&app.node)))
            .map(|it| it.to_stored()),
        has_files: !app.plan.files.is_empty(),
    }
}

/// A health check that needs no more than the host's network. A forward takes any connection, so only a request counts.
fn from_host(health: &Health, machine: Option<&Machine>) -> Option<Health> {
    let mut health = Health { port_template: None, ..health.clone() };
    match (&mut health.probe, machine) {
        (Probe::Http { .. } | Probe::Tcp { .. }, None) => {}
        (Probe::Http { port, .. }, Some(machine)) => {
            let forward = machine.info().forwards.iter().find(|forward| forward.guest_port() == Port::tcp(*port))?;
            *port = forward.host.port();
            let name = health.host.take().filter(|host| host.parse::<IpAddr>().is_err());
            health.host = name.or(Some(net::loopback_for(forward.host.ip()).to_string()));
        }
        _ => return None,
    }
    Some(health)
}
