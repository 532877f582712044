//! What the lifecycle asks of every kind of machine.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::{Accel, Host, Machine, Purpose};
use crate::install::{Names, Payload};
use crate::link::Link;
use crate::product::{Forward, MachineSpec, Settings};
use crate::service::{Backend, ServiceSpec};

/// What a flow and a site ask of a machine. It is never stored.
pub(crate) struct Request {
    pub name: String,
    pub spec: MachineSpec,
    pub settings: Settings,
    /// The secret settings. A kind that needs one after this run keeps it in its folder, for its owner's eyes only.
    pub secrets: BTreeMap<String, String>,
    /// The cloud-config, with its names resolved.
    pub config: Option<String>,
    /// What `${{ name }}` stands for, secrets included.
    pub names: Names,
    /// Those that its apps listen on.
    pub ports: Vec<u16>,
    pub accel: Accel,
    /// The host's service manager.
    pub manager: Backend,
    pub payload: Payload,
    /// The machine of this name as it is now.
    pub installed: Option<Machine>,
}

/// What preflight finds. Each problem and warning comes with its remedy.
#[derive(Default)]
pub(crate) struct Findings {
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
    /// Further lines for the plan.
    pub changes: Vec<String>,
}

/// A machine as the site records it. The record is journalled, so it holds no secret.
///
/// A machine that differs from its record is replaced in this order: [`create`](Self::create) if its system is new,
/// [`retire`](Self::retire) of the old one, [`provision`](Self::provision), [`start`](Self::start) and
/// [`connect`](Self::connect). Undoing that is `retire` of the new one, [`tidy`](Self::tidy), and `start` of the old.
/// Every verb can be repeated.
pub(crate) trait Kind {
    fn name(&self) -> &str;

    fn settings(&self) -> &Settings;

    /// Changes when the machine needs a new system, on which nothing is installed.
    fn system(&self) -> &str;

    /// Its size and its ways in, for people.
    fn summary(&self) -> String;

    /// What a transition means for this kind, in the plan's words.
    fn words(&self, transition: Transition) -> &'static str;

    /// Whether it is more than Knarr may discard or switch off. Then a failed change is undone inside it, step by
    /// step; `stop` and `uninstall` stop and remove its apps; and a later install takes it as it is, if it `exists`.
    fn is_lasting(&self) -> bool {
        false
    }

    /// Whether [`purge`](Self::purge) takes all that is inside it too.
    fn is_destroyed_by_purge(&self) -> bool {
        !self.is_lasting()
    }

    /// Whether it is a lasting machine whose disks were wiped after the last commit, which no undoing takes back.
    fn is_blank(&self, _host: &Host) -> bool {
        false
    }

    /// Whether the agent must mount a data disk at each boot.
    fn has_data_disk(&self) -> bool {
        false
    }

    /// Whether it is ready only once cloud-init has ended.
    fn runs_cloud_init(&self) -> bool {
        true
    }

    /// Whether steps can run on it, now that it is provisioned.
    fn has_agent(&self, _host: &Host) -> bool {
        true
    }

    /// Whether its loopback address is the host's.
    fn shares_host_network(&self) -> bool {
        false
    }

    /// Its own service on the host, under which manager.
    fn service(&self) -> Option<(Backend, &ServiceSpec)> {
        None
    }

    /// The host's addresses that lead to it.
    fn forwards(&self) -> &[Forward] {
        &[]
    }

    /// Where these ports of the machine are reached from the host.
    fn addresses(&self, _host: &Host, ports: &[u16]) -> Vec<String> {
        let published = self.forwards().iter().filter(|forward| ports.contains(&forward.guest));
        let own = self.settings().lan_address().into_iter();
        let own = own.flat_map(|ip| ports.iter().map(move |port| std::net::SocketAddr::new(ip, *port).to_string()));
        published.map(|forward| forward.host.to_string()).chain(own).collect()
    }

    /// What later steps get as `MACHINE.KEY` once it is up.
    fn vars(&self, _host: &Host) -> Result<BTreeMap<String, String>> {
        Ok(BTreeMap::new())
    }

    fn boot_timeout(&self) -> Duration {
        Duration::from_secs(self.settings().boot_timeout_secs.into())
    }

    /// Whether another `--accel` would make it another machine.
    fn changes_with(&self, _accel: Accel) -> bool {
        false
    }

    /// What it takes of the host's memory.
    fn memory_mib(&self) -> u32 {
        0
    }

    /// What a new system takes of the host's disk.
    fn system_bytes(&self, host: &Host, request: &Request) -> Result<u64>;

    /// What its data may yet take of the host's disk without asking.
    fn sparse_bytes(&self, _host: &Host) -> u64 {
        0
    }

    /// Changes nothing. With `had_data`, the site's state says that the machine has data.
    fn preflight(&self, host: &Host, request: &Request, had_data: bool) -> Result<Findings>;

    /// Whether this very system is there.
    fn exists(&self, host: &Host) -> bool;

    /// Whether an earlier system has left data for it.
    fn has_data(&self, host: &Host) -> bool;

    fn is_running(&self, host: &Host) -> Result<bool>;

    /// Whether the host will start it as recorded.
    fn is_defined(&self, _host: &Host) -> bool {
        true
    }

    /// Whether it is as asked in all that its record cannot show. If not, it is provisioned again.
    fn is_as_requested(&self, _host: &Host, _request: &Request) -> bool {
        true
    }

    /// Prepares a new system, while the old one still runs.
    fn create(&self, host: &Host, request: &Request) -> Result<()>;

    /// Does what must wait until the old machine is retired.
    fn provision(&self, host: &Host, request: &Request) -> Result<()>;

    /// The machine to try instead, after this one's first boot has ended in `error`.
    fn fallback(&self, _host: &Host, _request: &Request, error: anyhow::Error) -> Result<Machine> {
        Err(error)
    }

    /// What the operator should know to be still there, once a change of it is undone or it is uninstalled.
    fn left_behind(&self, _host: &Host) -> Option<String> {
        None
    }

    /// Defines it on the host and powers it on, as far as that is not so already and is Knarr's to do.
    fn start(&self, _host: &Host) -> Result<()> {
        Ok(())
    }

    /// Shuts it down cleanly. A lasting machine is never asked to.
    fn stop(&self, _host: &Host) -> Result<()> {
        Ok(())
    }

    /// Stops it and takes its definition off the host. With `unplug`, its system gets no time to shut down.
    fn retire(&self, _host: &Host, _unplug: bool) -> Result<()> {
        Ok(())
    }

    /// Waits, within bounds, for its agent.
    fn connect(&self, host: &Host, purpose: Purpose) -> Result<Link>;

    /// Deletes what the host keeps of it, but for the system `in_use` and, if asked, its data.
    fn tidy(&self, host: &Host, in_use: Option<&str>, keep_data: bool) -> Result<()>;

    /// Destroys what it has outside its folder, which is deleted next.
    fn purge(&self, _host: &Host) -> Result<()> {
        Ok(())
    }

    /// The file that its console, or what serves as one, is kept in.
    fn console(&self, host: &Host) -> PathBuf {
        host.machine_folder(self.name()).join(super::CONSOLE)
    }

    /// What to add to an error in reaching it. `None` leaves the error as it is.
    fn last_words(&self, host: &Host, error: &anyhow::Error) -> Option<String>;
}

/// How a machine gets from what it is to what is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transition {
    Create,
    CreateOnKeptData,
    NewSystem,
    NewSettings,
    /// Its system is gone.
    Recreate,
    /// The host would not start it as recorded.
    Redefine,
    /// It is not running.
    Start,
    /// The release has dropped it.
    Remove,
}
