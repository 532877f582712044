//! `state.json`: all that is installed of one product, and so all that it owns. It holds secrets.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Answers, Place};
use crate::install::AppPlan;
use crate::machine::{Accel, Machine};
use crate::module::Request;
use crate::product::{KeyChanges, ModuleSpec};
use crate::service::Backend;

pub(super) const FILE: &str = "state.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    /// Counts the committed changes.
    pub generation: u64,
    pub current: Option<Release>,
    pub previous: Option<Release>,
    /// What the open journal leads to.
    pub pending: Option<Release>,
    /// The release that was uninstalled while its data was kept.
    pub removed: Option<Release>,
    pub machines: BTreeMap<String, Machine>,
    /// The machines that have a data disk, installed or not.
    pub disks: BTreeSet<String>,
    /// In the order in which they start.
    pub apps: Vec<App>,
    pub data: Vec<Data>,
    pub packages: Vec<Packages>,
    /// In the order in which they were first applied.
    pub modules: Vec<Applied>,
    /// Committed, but perhaps not yet in the site's pins.
    pub key_changes: Option<KeyChanges>,
}

/// A release with the site's choices for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub version: semver::Version,
    /// The digest of its content.
    pub payload: String,
    /// The `body-sha256` of its file.
    pub installer: Option<String>,
    pub signers: Vec<String>,
    pub answers: Answers,
    pub accel: Accel,
    /// The host's service manager.
    pub manager: Backend,
    pub intent: Intent,
    /// The generation that brought it. The snapshots of the data before it have this tag.
    pub since: u64,
    /// Whether a `migrate` hook ran for it.
    pub migrated: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    #[default]
    Install,
    Configure,
    Rollback {
        restore_data: bool,
        keeps_newer_data: bool,
    },
}

impl Intent {
    pub fn name(self) -> &'static str {
        match self {
            Self::Install => "install",
            Self::Configure => "configure",
            Self::Rollback { .. } => "rollback",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct App {
    pub place: Place,
    pub plan: AppPlan,
}

/// An app's data, logs and identity. They outlive the app until a purge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Data {
    pub place: Place,
    pub app: String,
    /// The release that last made or migrated it.
    pub version: semver::Version,
    pub payload: String,
    /// The tag of the snapshot from before the installed release, if it has one.
    pub snapshot: Option<u64>,
    /// The accounts that Knarr made for it.
    pub accounts: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Packages {
    pub place: Place,
    pub part: String,
    pub digest: String,
}

/// A module's `apply`, with all that its `undo` needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Applied {
    pub place: Place,
    /// The digest of its code, and its file's name in `modules/`.
    pub code: String,
    pub spec: ModuleSpec,
    /// With the `data` of its first reply.
    pub call: Request,
    /// The generations that applied it first and last.
    pub first: u64,
    pub last: u64,
}

impl State {
    pub fn releases(&self) -> impl Iterator<Item = &Release> {
        [&self.current, &self.previous, &self.pending, &self.removed].into_iter().flatten()
    }

    pub fn app(&self, place: &Place, name: &str) -> Option<&App> {
        self.apps.iter().find(|app| app.place == *place && app.plan.name() == name)
    }

    /// The names of the files that Knarr wrote for an installed app.
    pub fn config_files(&self, place: &Place, name: &str) -> Vec<String> {
        self.app(place, name).iter().flat_map(|app| app.plan.files.keys().cloned()).collect()
    }

    pub fn data(&self, place: &Place, app: &str) -> Option<&Data> {
        self.data.iter().find(|data| data.place == *place && data.app == app)
    }

    /// The host's ports that the product listens on.
    pub fn host_ports(&self) -> Vec<u16> {
        let apps = self.apps.iter().filter(|app| app.place.is_none()).flat_map(|app| app.plan.service.ports.clone());
        apps.chain(
            self.machines.values().flat_map(|machine| machine.info().forwards).map(|forward| forward.host.port()),
        )
        .collect()
    }
}
