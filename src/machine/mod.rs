//! Machines other than the host: whatever can start the stub as an agent and give a byte stream to it.

mod accel;
mod kvm;
mod qemu;
mod runner;
mod seed;

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::event::Events;
use crate::layout::Layout;
use crate::link::{Link, Stub};
use crate::product::Forward;

pub use accel::Accel;
pub(crate) use accel::KvmFails;
pub(crate) use kvm::{Kvm, KvmRequest};
pub(crate) use qemu::problems as qemu_problems;
pub use runner::run_vm;

/// The host, as one product's machines see it.
#[derive(Clone)]
pub(crate) struct Host {
    pub layout: Layout,
    pub product: String,
    pub stub: Option<Stub>,
    pub events: Events,
}

impl Host {
    /// Where the product's state lies.
    pub fn folder(&self) -> PathBuf {
        crate::state::products_dir(&self.layout).join(&self.product)
    }

    pub fn machine_folder(&self, machine: &str) -> PathBuf {
        self.folder().join("machines").join(machine)
    }

    pub fn stub(&self) -> Result<&Stub> {
        self.stub.as_ref().ok_or_else(|| anyhow::anyhow!("a machine needs knarr-stub as its agent, and none was given"))
    }
}

/// What a link is for. One run changes a machine while a few others look on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Change,
    Observe,
}

/// A machine as the site's state records it. It holds no secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Machine {
    Kvm(Kvm),
}

impl Machine {
    /// Changes when the machine needs a new system, on which nothing is installed.
    pub fn system(&self) -> &str {
        let Self::Kvm(kvm) = self;
        &kvm.system
    }

    pub fn forwards(&self) -> &[Forward] {
        let Self::Kvm(kvm) = self;
        &kvm.forwards
    }

    /// Its size and its ways in, for people.
    pub fn summary(&self) -> String {
        let Self::Kvm(kvm) = self;
        kvm.summary()
    }

    /// Where these ports of the machine are reached from the host.
    pub fn addresses(&self, ports: &[u16]) -> Vec<String> {
        let Self::Kvm(kvm) = self;
        let published = kvm
            .forwards
            .iter()
            .filter(|forward| ports.contains(&forward.guest))
            .map(|forward| forward.host.to_string());
        let bridged = kvm
            .settings
            .lan_address()
            .into_iter()
            .flat_map(|ip| ports.iter().map(move |port| std::net::SocketAddr::new(ip, *port).to_string()));
        published.chain(bridged).collect()
    }

    /// Whether its system is still there.
    pub fn exists(&self, host: &Host) -> bool {
        let Self::Kvm(kvm) = self;
        kvm.exists(host)
    }

    pub fn is_running(&self, host: &Host) -> Result<bool> {
        let Self::Kvm(kvm) = self;
        kvm.is_running(host)
    }

    /// Whether the host will start it as recorded.
    pub fn is_defined(&self, host: &Host) -> bool {
        let Self::Kvm(kvm) = self;
        kvm.is_defined(host)
    }

    /// Defines it on the host and powers it on, as far as that is not so already.
    pub fn start(&self, host: &Host) -> Result<()> {
        let Self::Kvm(kvm) = self;
        kvm.start(host)
    }

    /// Shuts it down cleanly.
    pub fn stop(&self, host: &Host) -> Result<()> {
        let Self::Kvm(kvm) = self;
        kvm.stop(host)
    }

    /// Stops it and takes its definition off the host. With `unplug`, its system gets no time to shut down.
    pub fn retire(&self, host: &Host, unplug: bool) -> Result<()> {
        let Self::Kvm(kvm) = self;
        kvm.retire(host, unplug)
    }

    /// Waits, within bounds, for its agent.
    pub fn connect(&self, host: &Host, purpose: Purpose) -> Result<Link> {
        let Self::Kvm(kvm) = self;
        kvm.connect(host, purpose)
    }

    /// How long it may take to boot.
    pub fn boot_timeout(&self) -> std::time::Duration {
        let Self::Kvm(kvm) = self;
        std::time::Duration::from_secs(kvm.settings.boot_timeout_secs.into())
    }

    /// The file that its console is kept in.
    pub fn console(&self, host: &Host) -> PathBuf {
        let Self::Kvm(kvm) = self;
        host.machine_folder(&kvm.name).join(qemu::CONSOLE)
    }

    /// The end of its console, for an error message.
    pub fn last_words(&self, host: &Host) -> String {
        let Self::Kvm(kvm) = self;
        kvm.last_words(host)
    }
}

/// Deletes all that the host keeps of a machine, but for the system in use and, if asked, its data.
pub(crate) fn tidy(host: &Host, name: &str, in_use: Option<&Machine>, keep_data: bool) -> Result<()> {
    kvm::tidy(&host.machine_folder(name), in_use.map(Machine::system), keep_data)
}
