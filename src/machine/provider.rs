//! What the lifecycle asks of every kind of machine.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::capabilities::Capabilities;
use super::config::MachineConfig;
use super::host::Host;
use super::info::Info;
use crate::link::Link;
use crate::service::{Manager, ServiceSpec};

/// How a kind of machine is made from its entry in the manifest.
pub(super) trait Resolve: Sized {
    type Spec;

    /// The machine that is asked for. `installed` is the one of this name and kind as it is now. Nothing is changed.
    fn resolve(spec: &Self::Spec, host: &Host, config: &MachineConfig, installed: Option<&Self>) -> Result<Self>;
}

/// A machine as the site records it. The record is journalled, so it holds no secret.
///
/// A machine that differs from its record is replaced in this order: [`create`](Self::create) if its system is new,
/// `Power::disable` of the old one, [`provision`](Self::provision), `Power::start` and [`connect`](Self::connect).
/// Undoing that is `disable` of the new one, [`prune`](Self::prune), and `start` of the old. Every step can be repeated.
pub(crate) trait Provider {
    fn info(&self) -> Info<'_>;

    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities::NONE
    }

    /// Finds what stands in the way, and changes nothing.
    fn preflight(&self, host: &Host, config: &MachineConfig, history: History) -> Result<Findings>;

    /// Why no change can begin now. Only a machine that Knarr has no way to start or to mend has such a reason.
    fn obstacle(&self, _host: &Host) -> Option<String> {
        None
    }

    fn disk_usage(&self, _host: &Host, _config: &MachineConfig) -> Result<DiskUsage> {
        Ok(DiskUsage::default())
    }

    /// Whether this very system is there.
    fn exists(&self, host: &Host) -> bool;

    /// Whether an earlier system has left data for it.
    fn has_data(&self, host: &Host) -> bool;

    /// The file or folder in which the host keeps its data. [`prune`](Self::prune) leaves that alone.
    fn data_path(&self, _host: &Host) -> Option<PathBuf> {
        None
    }

    /// The names that it uses in its folder, besides those of its systems, its console and its data. An entry with any
    /// other name is someone else's, and is never deleted.
    fn files(&self) -> Vec<String> {
        Vec::new()
    }

    fn is_running(&self, host: &Host) -> Result<bool>;

    /// Prepares a new system, while the old one still runs.
    fn create(&self, _host: &Host, _config: &MachineConfig) -> Result<()> {
        Ok(())
    }

    /// Does what must wait until the old machine is stopped.
    fn provision(&self, _host: &Host, _config: &MachineConfig) -> Result<()> {
        Ok(())
    }

    /// Waits, within bounds, for its agent.
    fn connect(&self, host: &Host, purpose: Purpose) -> Result<Link>;

    /// What to add to an error in reaching it. `None` leaves the error as it is.
    fn diagnose(&self, host: &Host, error: &anyhow::Error) -> Option<String>;

    /// Deletes what the host keeps of it, but for the system `in_use`, its data and, with `keep_data`, the way to that.
    fn prune(&self, host: &Host, in_use: Option<&str>, keep_data: bool) -> Result<()>;
}

/// What a link is for. One run changes a machine while a few others look on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Change,
    Observe,
}

impl Purpose {
    /// What names the one agent of a machine that may be making a change.
    pub(super) fn turn(self, host: &Host, machine: &str) -> Option<String> {
        (self == Self::Change).then(|| format!("{}+{machine}", host.product))
    }

    /// How long to wait for a machine that does not answer. Only a change waits.
    pub(super) fn patience(self, for_a_change: Duration) -> Duration {
        if self == Self::Change { for_a_change } else { Duration::ZERO }
    }
}

/// What the site's state says of the machine of this name.
#[derive(Clone, Copy, Default)]
pub(crate) struct History {
    pub is_installed: bool,
    pub had_data: bool,
}

/// What preflight finds. Each problem and warning comes with its remedy.
#[derive(Default)]
pub(crate) struct Findings {
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
    /// Further lines for the plan.
    pub changes: Vec<String>,
}

impl Findings {
    /// What keeps a manager of the host from running a service, and what it cannot do for it.
    pub fn of_service(manager: &Manager, service: &ServiceSpec) -> Self {
        let mut found = Self { problems: manager.problems(), ..Self::default() };
        match manager.render(service) {
            Ok(rendered) => found.warnings = rendered.notes,
            Err(error) => {
                found.problems.push(format!("{} cannot run under {}: {error:#}", service.name, manager.backend()))
            }
        }
        found
    }
}

/// What a machine takes of the host's disk.
#[derive(Clone, Copy, Default)]
pub(crate) struct DiskUsage {
    /// What a new system takes.
    pub system_bytes: u64,
    /// What its sparse data disk may yet grow by.
    pub growth_bytes: u64,
}
