//! A container machine in the lifecycle.

use std::path::PathBuf;

use anyhow::{Result, anyhow};

use super::container::{STUB_DIGEST, podman};
use super::definition::Oci;
use super::preflight;
use crate::install::container::STUB_MOUNT;
use crate::link::Link;
use crate::machine::capabilities::{Capabilities, Power, Teardown};
use crate::machine::config::MachineConfig;
use crate::machine::host::Host;
use crate::machine::info::{Info, Ownership};
use crate::machine::provider::{DiskUsage, Findings, History, Provider, Purpose};
use crate::machine::transition::Wording;
use crate::machine::{folder, transport};
use crate::product::part;
use crate::service::podman;

const WORDING: Wording = Wording::Hosted { system: "container", data: "volume" };

impl Provider for Oci {
    fn info(&self) -> Info<'_> {
        let network = match &self.settings.address {
            Some(address) => format!("{address} on the network {}", self.network()),
            None => "on the host's network".to_owned(),
        };
        Info {
            description: format!("container of the image {}, {network}", self.image),
            forwards: &self.forwards,
            shares_host_network: self.settings.address.is_none(),
            ..Info::new(&self.name, &self.system, &self.settings, Ownership::Owned, WORDING)
        }
    }

    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities { power: self, teardown: self, ..Capabilities::NONE }
    }

    fn preflight(&self, host: &Host, config: &MachineConfig, history: History) -> Result<Findings> {
        Ok(preflight::check(self, host, config, history))
    }

    fn disk_usage(&self, host: &Host, config: &MachineConfig) -> Result<DiskUsage> {
        let system_bytes = config.unpacked_bytes(&part::image(&self.image))? + host.stub()?.bytes().len() as u64;
        Ok(DiskUsage { system_bytes, growth_bytes: 0 })
    }

    fn exists(&self, host: &Host) -> bool {
        self.has_data(host)
            && folder::system(host, &self.name, &self.system).exists()
            && podman::has_container(&self.container(host))
    }

    fn has_data(&self, host: &Host) -> bool {
        self.volume(host).is_dir()
    }

    fn data_path(&self, host: &Host) -> Option<PathBuf> {
        Some(self.volume(host))
    }

    fn is_running(&self, host: &Host) -> Result<bool> {
        let container = self.container(host);
        match podman(["container", "inspect", "--format={{.State.Running}}", &container]).run() {
            Err(_) if !podman::has_container(&container) => Ok(false),
            running => Ok(running?.trim() == "true"),
        }
    }

    fn create(&self, host: &Host, config: &MachineConfig) -> Result<()> {
        self.create_system(host, config)
    }

    fn connect(&self, host: &Host, _: Purpose) -> Result<Link> {
        let digest = fs_err::read_to_string(folder::system(host, &self.name, &self.system).join(STUB_DIGEST))?;
        let mut command = podman(["exec", "--interactive", "--detach-keys=", &self.container(host)]);
        command.args([STUB_MOUNT, "agent", "--separate-data", "--digest", &digest]);
        let mut go_on = transport::deadline(self.info().boot_timeout(), || anyhow!("podman exec gives no answer"));
        transport::link_over_child(command, &[], host.stub()?, &mut go_on)?
            .map_err(|exit| anyhow!("podman cannot start Knarr in it: {}", exit.stderr))
    }

    fn diagnose(&self, host: &Host, _: &anyhow::Error) -> Option<String> {
        let console = folder::console_tail(host, &self.name);
        Some(format!("Its container is {}. The end of its console:\n{console}", self.container(host)))
    }

    fn prune(&self, host: &Host, in_use: Option<&str>, _keep_data: bool) -> Result<()> {
        for system in folder::systems(host, &self.name)?.iter().filter(|system| Some(system.as_str()) != in_use) {
            self.remove_system(host, system)?;
        }
        folder::prune(host, self, in_use)
    }
}

impl Power for Oci {
    fn start(&self, host: &Host) -> Result<()> {
        podman(["start", &self.container(host)]).run().map(drop)
    }

    fn stop(&self, host: &Host) -> Result<()> {
        self.disable(host, false)
    }

    fn disable(&self, host: &Host, force: bool) -> Result<()> {
        if self.is_running(host)? {
            podman(["stop"]).args(force.then_some("--time=0")).arg(self.container(host)).run()?;
        }
        Ok(())
    }
}

impl Teardown for Oci {
    fn destroy(&self, host: &Host) -> Result<()> {
        self.prune(host, None, false)
    }
}
