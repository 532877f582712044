//! What a plan is made from, besides the installed state.

use std::collections::{BTreeMap, BTreeSet};

use crate::machine::{Machine, MachineConfig};
use crate::runtime::{self, App, AppId};
use crate::site::desired::DesiredState;
use crate::site::release::Release;
use crate::site::state::State;

/// A desired state with its names resolved, as far as that can be done before any step has run.
pub(crate) struct Resolved<'a> {
    pub desired: &'a DesiredState,
    pub release: Release,
    pub machines: Vec<(Machine, MachineConfig)>,
    pub apps: Vec<App>,
    /// The installed machines whose system is gone.
    pub lost_machines: BTreeSet<String>,
    /// The installed machines that keep their system, but are shut down and provisioned again.
    pub restarted_machines: BTreeSet<String>,
    /// The apps whose packages, or whose machine's, are yet to be installed.
    pub packages_due: BTreeSet<AppId>,
    /// What is wrong with installed apps, as far as preflight has looked.
    pub troubles: BTreeMap<AppId, String>,
    /// The installed apps whose data folder is taken as it is found, and so may need `init`.
    pub adopted: BTreeSet<AppId>,
    /// Whether this run is root's.
    pub by_root: bool,
}

impl Resolved<'_> {
    /// The apps whose processes run on the host itself.
    pub fn host_apps(&self) -> impl Iterator<Item = &App> {
        self.apps.iter().filter(|app| app.node.is_host() && runtime::class_of(app).uses_node)
    }

    /// Whether a machine gets a system on which nothing is installed.
    pub fn has_new_system(&self, installed: &State, machine: &Machine) -> bool {
        self.lost_machines.contains(machine.name())
            || installed.machines.get(machine.name()).is_none_or(|old| old.system_id() != machine.system_id())
    }
}
