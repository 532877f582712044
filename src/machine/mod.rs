//! Machines other than the host: whatever can start the stub as an agent and give a byte stream to it.

mod kind;
mod kvm;
mod mime;
mod oci;
mod redfish;
mod seed;
mod session;
mod ssh;
mod terraform;

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::event::Events;
use crate::layout::Layout;
use crate::link::Stub;
use crate::product::MachineSpec;
use crate::{fsx, state};

use kind::{Findings, Kind};
pub(crate) use kind::{Request, Transition};
use kvm::Kvm;
pub use kvm::{Accel, run_vm};
use oci::Oci;
use terraform::Terraform;

pub(crate) const CONSOLE: &str = "console.log";
/// In a machine's folder: the record of the machine that last used it, which knows how to clear it.
const RECORD: &str = "machine.json";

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
    Redfish(redfish::Redfish),
    Kvm(Box<Kvm>),
    Oci(Oci),
    Terraform(Terraform),
}

impl Request {
    /// The machine that is asked for. Nothing is changed.
    pub fn resolve(&self, host: &Host) -> Result<Machine> {
        Ok(match &self.spec {
            MachineSpec::Redfish(spec) => Machine::Redfish(redfish::Redfish::resolve(spec, self)),
            MachineSpec::Kvm(spec) => Machine::Kvm(Kvm::resolve(spec, self, host)?.into()),
            MachineSpec::Oci(spec) => Machine::Oci(Oci::resolve(spec, self)?),
            MachineSpec::Terraform(spec) => Machine::Terraform(Terraform::resolve(spec, self)?),
        })
    }

    /// Unfolds one of its parts, in the place of whatever is at `to`.
    fn unfold(&self, host: &Host, part: &str, to: &std::path::Path) -> Result<()> {
        fsx::remove(to)?;
        let bytes = self.payload.measure(part)?.unwrap_or_default().packed_bytes;
        host.events.transfer(format!("Unpacking machine {}", self.name), bytes);
        self.payload.unfold(part, to, &|bytes| host.events.progress(bytes))
    }
}

impl std::ops::Deref for Machine {
    type Target = dyn Kind;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Redfish(server) => server,
            Self::Kvm(kvm) => &**kvm,
            Self::Oci(oci) => oci,
            Self::Terraform(terraform) => terraform,
        }
    }
}

impl Machine {
    /// Its vars, each as `MACHINE.KEY`.
    pub fn named_vars(&self, host: &Host) -> Result<Vec<(String, String)>> {
        Ok(self.vars(host)?.into_iter().map(|(key, value)| (format!("{}.{key}", self.name()), value)).collect())
    }

    /// Makes its folder. This comes before all else that is made for it.
    pub fn settle_in(&self, host: &Host) -> Result<()> {
        let folder = host.machine_folder(self.name());
        fsx::make_dir(&folder, 0o700)?;
        state::save(&folder.join(RECORD), 0o600, &Record { machine: Some(self.clone()) })
    }

    /// The machine that last used the folder of this name, whether or not it is installed.
    pub fn last(host: &Host, name: &str) -> Result<Option<Self>> {
        Ok(state::load::<Record>(&host.machine_folder(name).join(RECORD))?.machine)
    }

    /// Every machine that has a folder.
    pub fn all(host: &Host) -> Result<Vec<Self>> {
        let folders = fsx::entries(&host.machine_folder(""))?;
        let names = folders.iter().filter_map(|folder| folder.file_name()?.to_str());
        names.filter_map(|name| Self::last(host, name).transpose()).collect()
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    machine: Option<Machine>,
}

/// Deletes all that the host keeps of a machine, but for the system in use and, if asked, its data.
pub(crate) fn tidy(host: &Host, name: &str, in_use: Option<&Machine>, keep_data: bool) -> Result<()> {
    let folder = host.machine_folder(name);
    if let Some(last) = Machine::last(host, name)? {
        last.tidy(host, in_use.map(|machine| machine.system()), keep_data)?;
    }
    fsx::remove(&fsx::draft_of(&folder.join(RECORD)))?;
    if fsx::entries(&folder)? == [folder.join(RECORD)] {
        fsx::remove(&folder.join(RECORD))?;
    }
    folder.ancestors().take(2).for_each(fsx::remove_if_empty);
    Ok(())
}

/// Destroys a machine with its data.
pub(crate) fn purge(host: &Host, machine: &Machine) -> Result<()> {
    machine.purge(host)?;
    keep_only(host, machine.name(), |_| false)?;
    tidy(host, machine.name(), None, false)
}

/// Deletes the entries of a machine's folder whose names `keep` does not want.
fn keep_only(host: &Host, machine: &str, keep: impl Fn(&str) -> bool) -> Result<()> {
    for entry in fsx::entries(&host.machine_folder(machine))? {
        let name = entry.file_name().unwrap_or_default().to_string_lossy();
        if name != RECORD && !keep(&name) {
            fsx::remove(&entry)?;
        }
    }
    Ok(())
}
