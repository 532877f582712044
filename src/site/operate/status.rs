//! What is installed, and how it is doing.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use crate::install::compose::ServiceStatus;
use crate::install::{Condition, Edit};
use crate::product::Version;
use crate::runtime::App;
use crate::site::certificates::{self, Certificate};
use crate::site::handle::Site;

/// Serialised, it is the `status` event of `docs/json.md`.
#[derive(Debug, Serialize)]
pub struct Status {
    pub product: String,
    pub version: Option<Version>,
    /// What `rollback` returns to.
    pub previous: Option<Version>,
    pub digest: Option<String>,
    /// Installed, with every machine running, every app healthy, and no change unfinished.
    pub healthy: bool,
    pub unfinished: Option<String>,
    /// The process that is changing the site now.
    pub locked_by: Option<String>,
    pub machines: Vec<MachineStatus>,
    pub apps: Vec<AppStatus>,
    pub certificates: Vec<Certificate>,
    /// Where an uninstalled product's data still lies.
    pub kept_data: Vec<PathBuf>,
    /// What an account other than the site's owner could not check.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unchecked: Vec<String>,
}

impl Status {
    /// Whether it is not known to be healthy only because something could not be checked.
    pub fn is_undecided(&self) -> bool {
        let no_fault = |app: &AppStatus| matches!(app.condition, Condition::Healthy | Condition::Unknown(_));
        let none_stopped = self.machines.iter().all(|machine| machine.running != Some(false));
        !self.healthy && !self.unchecked.is_empty() && none_stopped && self.apps.iter().all(no_fault)
    }
}

#[derive(Debug, Serialize)]
pub struct MachineStatus {
    pub name: String,
    /// Only an account other than the site's owner may not know.
    pub running: Option<bool>,
    /// Why it is paused, with the remedy.
    pub paused: Option<String>,
    pub summary: String,
    pub console: PathBuf,
}

#[derive(Debug, Serialize)]
pub struct AppStatus {
    pub name: String,
    pub machine: Option<String>,
    pub manager: String,
    #[serde(flatten)]
    pub condition: Condition,
    /// Where its ports are reached from the host.
    pub addresses: Vec<String>,
    /// Those of a Compose project.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<ServiceStatus>,
    /// Its configuration files that are not as Knarr wrote them.
    pub edited: Vec<PathBuf>,
    pub deleted: Vec<PathBuf>,
}

pub fn status(site: &mut Site) -> Result<Status> {
    site.store.held_elsewhere().into_iter().for_each(|why| site.events().warn(why));
    let state = site.state().clone();
    let mut machines = Vec::new();
    for (name, machine) in &state.machines {
        machines.push(MachineStatus {
            name: name.clone(),
            running: Some(machine.is_running(&site.host)?),
            paused: machine.power().pause_cause(&site.host),
            summary: machine.info().summary(),
            console: machine.console_log(&site.host),
        });
    }
    let of_app = |app: &App| {
        let condition = condition(site, app);
        // While a change is half made, its own files look like edits.
        let visible = site.is_clean() && !matches!(condition, Condition::Unknown(_));
        let edits = if visible { edits(site, app) } else { Vec::new() };
        let paths =
            |deleted| edits.iter().filter(|edit| edit.deleted == deleted).map(|edit| edit.path.clone()).collect();
        let can_ask = !is_powered_off(site, app) && !matches!(condition, Condition::Unknown(_));
        let services = if can_ask { site.runtime(app).services().unwrap_or_default() } else { Vec::new() };
        AppStatus {
            services,
            name: app.name().to_owned(),
            machine: app.node.machine().map(str::to_owned),
            manager: app.plan.manager.to_string(),
            condition,
            addresses: addresses(site, app),
            edited: paths(false),
            deleted: paths(true),
        }
    };
    let apps: Vec<AppStatus> = state.apps.iter().map(of_app).collect();
    let well = machines.iter().all(|machine| machine.running == Some(true) && machine.paused.is_none())
        && apps.iter().all(|app| app.condition == Condition::Healthy);
    let certificates = state.current.as_ref().map_or(Ok(Vec::new()), |it| certificates::describe_all(&it.answers))?;
    certificates.iter().filter_map(Certificate::warning).for_each(|warning| site.events().warn(warning));
    let unfinished = site.interrupted().map(|interrupted| interrupted.to_string());
    Ok(Status {
        product: site.product().to_owned(),
        healthy: well && state.current.is_some() && unfinished.is_none(),
        kept_data: if state.current.is_none() { data_locations(site) } else { Vec::new() },
        version: state.current.as_ref().map(|current| current.version.clone()),
        previous: state.previous.map(|previous| previous.version),
        digest: state.current.and_then(|current| current.installer),
        unfinished,
        locked_by: site.locked_by(),
        machines,
        apps,
        certificates,
        unchecked: Vec::new(),
    })
}

/// An app's edited and deleted configuration files. Those in a stopped machine cannot be seen.
pub(crate) fn edits(site: &mut Site, app: &App) -> Vec<Edit> {
    if (app.plan.files.is_empty() && app.plan.compose.is_none()) || is_powered_off(site, app) {
        return Vec::new();
    }
    let edits = site.runtime(app).edits();
    let warn = |error: &anyhow::Error| {
        site.events().warn(format!("cannot tell whether the configuration of {} is edited: {error:#}", app.name()))
    };
    edits.inspect_err(warn).unwrap_or_default()
}

fn is_powered_off(site: &Site, app: &App) -> bool {
    site.machine_of(&app.node).is_some_and(|machine| matches!(machine.is_running(&site.host), Ok(false)))
}

pub(crate) fn condition(site: &mut Site, app: &App) -> Condition {
    if is_powered_off(site, app) {
        return Condition::Stopped;
    }
    if site.machine_of(&app.node).is_some_and(|machine| machine.power().pause_cause(&site.host).is_some()) {
        return Condition::Unhealthy(format!("{} is paused", app.node));
    }
    let probed = site.runtime(app).probe(false);
    match probed {
        Ok(Condition::Unhealthy(why)) => Condition::Unhealthy(site.events().redact(&why)),
        Ok(condition) => condition,
        Err(error) => Condition::Unknown(site.events().redact(&format!("{error:#}"))),
    }
}

/// Where an app's ports are reached from the host.
pub(crate) fn addresses(site: &mut Site, app: &App) -> Vec<String> {
    site.runtime(app).addresses()
}

/// Where the apps' data lies, as the host sees it.
pub(crate) fn data_locations(site: &mut Site) -> Vec<PathBuf> {
    let state = site.state().clone();
    let on_host = state.data.iter().filter(|data| data.node.is_host());
    let mut locations: Vec<PathBuf> =
        on_host.flat_map(|data| site.storage(&data.node, &data.app).locations()).collect();
    locations.extend(state.disks.iter().map(|name| site.host.machine_folder(name)));
    locations
}
