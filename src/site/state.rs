//! All that is installed of one product, and so all that it owns. It holds secrets.

use std::collections::{BTreeMap, BTreeSet};

use super::release::{Intent, Release};
use crate::data::Record;
use crate::machine::Machine;
use crate::module;
use crate::net::Endpoint;
use crate::product::{KeyChanges, ModuleSpec, Version};
use crate::runtime::{App, Node};
use crate::state::schema::{stored_struct, v1};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct State {
    /// Counts the committed transactions.
    pub generation: u64,
    pub current: Option<Release>,
    /// What `rollback` returns to.
    pub previous: Option<Release>,
    /// What the open journal leads to.
    pub pending: Option<Release>,
    /// The release that was uninstalled while its data was kept.
    pub removed: Option<Release>,
    pub machines: BTreeMap<String, Machine>,
    /// The machines that have data, installed or not.
    pub disks: BTreeSet<String>,
    /// In the order in which they start.
    pub apps: Vec<App>,
    pub data: Vec<Data>,
    pub packages: Vec<Packages>,
    /// In the order in which they were first applied.
    pub modules: Vec<AppliedModule>,
    /// Committed, but perhaps not yet in the site's pins.
    pub key_changes: Option<KeyChanges>,
}

/// An app's data, logs and identity. They outlive the app until a purge.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Data {
    pub node: Node,
    pub app: String,
    /// The release that last made or migrated it.
    pub version: Version,
    pub payload: String,
    /// The tag of the snapshot from before the installed release, if it has one.
    pub snapshot: Option<u64>,
    /// The accounts that Knarr made for it.
    pub accounts: BTreeSet<String>,
    pub volume: Record,
}

impl Data {
    /// The data that `release` makes for an app.
    pub fn new(app: &App, release: &Release, volume: Record) -> Self {
        Self {
            node: app.node.clone(),
            app: app.name().to_owned(),
            version: release.version.clone(),
            payload: release.payload.clone(),
            snapshot: None,
            accounts: BTreeSet::new(),
            volume,
        }
    }
}

/// A part of system packages that a node has.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Packages {
    pub node: Node,
    pub part: String,
    pub digest: String,
}

/// A module's `apply`, with all that its `undo` needs.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AppliedModule {
    pub node: Node,
    /// The digest of its code, and its file's name in `modules/`.
    pub code: String,
    pub spec: ModuleSpec,
    /// With the `data` of its first reply.
    pub request: module::Request,
    /// The generations that applied it first and last.
    pub first: u64,
    pub last: u64,
}

stored_struct!(State => v1::State {
    generation, current, previous, pending, removed, machines, disks, apps, data, packages, modules, key_changes
});
stored_struct!(Data => v1::Data { node: place, app, version, payload, snapshot, accounts, volume });
stored_struct!(Packages => v1::Packages { node: place, part, digest });
stored_struct!(AppliedModule => v1::AppliedModule { node: place, code, spec, request: call, first, last });

impl State {
    pub fn releases(&self) -> impl Iterator<Item = &Release> {
        [&self.current, &self.previous, &self.pending, &self.removed].into_iter().flatten()
    }

    /// The installed release, or the one whose data was kept.
    pub fn latest(&self) -> Option<&Release> {
        self.current.as_ref().or(self.removed.as_ref())
    }

    pub fn app(&self, node: &Node, name: &str) -> Option<&App> {
        self.apps.iter().find(|app| app.is(node, name))
    }

    /// The names of the files that Knarr wrote for an installed app.
    pub fn config_files(&self, node: &Node, name: &str) -> Vec<String> {
        self.app(node, name).iter().flat_map(|app| app.plan.files.keys().cloned()).collect()
    }

    pub fn data(&self, node: &Node, app: &str) -> Option<&Data> {
        self.data.iter().find(|data| data.node == *node && data.app == app)
    }

    /// What the product may listen on at the host.
    pub fn host_endpoints(&self) -> Vec<Endpoint> {
        let ports = self.apps.iter().filter(|app| app.node.is_host()).flat_map(|app| app.plan.service.all_ports());
        let machines = self.machines.values().flat_map(|machine| machine.info().host_endpoints());
        ports.flat_map(Endpoint::everywhere).chain(machines).collect()
    }

    /// Whether installing `release` means more than repairing what is there.
    pub fn differs_from(&self, release: &Release) -> bool {
        let Some(current) = &self.current else { return true };
        let accel = |machine: &Machine| machine.changes_with(release.accel);
        (&current.payload, &current.answers, current.manager) != (&release.payload, &release.answers, release.manager)
            || (release.accel != current.accel && self.machines.values().any(accel))
    }

    /// Whether `release` is installed over another one or none, and so migrates the data that it finds.
    pub fn is_new_release(&self, release: &Release) -> bool {
        release.intent == Intent::Install
            && self.current.as_ref().is_none_or(|current| current.payload != release.payload)
    }

    /// Whether `release` migrates this data.
    pub fn migrates(&self, release: &Release, data: &Data) -> bool {
        self.is_new_release(release) && data.payload != release.payload
    }
}
