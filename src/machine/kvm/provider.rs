//! A virtual machine in the lifecycle.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use fs_err::os::unix::fs::OpenOptionsExt;

use super::board::NATIVE;
use super::connect::KvmFails;
use super::definition::Kvm;
use super::{first_boot, preflight, qemu, qmp, runner};
use crate::fsx;
use crate::link::Link;
use crate::machine::capabilities::Capabilities;
use crate::machine::config::MachineConfig;
use crate::machine::folder;
use crate::machine::host::Host;
use crate::machine::info::{Info, Ownership};
use crate::machine::provider::{DiskUsage, Findings, History, Provider, Purpose};
use crate::machine::transition::Wording;
use crate::product::{Settings, part};
use crate::service::SERVICE_LOG;

const WORDING: Wording = Wording::Hosted { system: "system disk", data: "data disk" };

impl Provider for Kvm {
    fn info(&self) -> Info<'_> {
        let Settings { cpus, memory_mib, data_gib, bridge, address, .. } = &self.settings;
        let mut facts =
            vec![format!("{}, {memory_mib} MiB, data disk of {data_gib} GiB", crate::text::count(*cpus, "CPU"))];
        facts.push(if self.emulated { "emulated" } else { "KVM" }.to_owned());
        facts.push(self.describe_confinement());
        facts.extend(bridge.iter().zip(address).map(|(bridge, address)| format!("{address} on {bridge}")));
        Info {
            description: facts.join(", "),
            forwards: &self.forwards,
            service: Some((self.manager, &self.service)),
            memory_mib: *memory_mib,
            has_data_disk: true,
            runs_cloud_init: true,
            ..Info::new(&self.name, &self.system, &self.settings, Ownership::Owned, WORDING)
        }
    }

    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities { power: self, provisioning: self, ..Capabilities::NONE }
    }

    fn preflight(&self, host: &Host, _: &MachineConfig, history: History) -> Result<Findings> {
        let mut found = preflight::check(self, host, history);
        self.check_confinement(host, &mut found)?;
        Ok(found)
    }

    fn disk_usage(&self, host: &Host, config: &MachineConfig) -> Result<DiskUsage> {
        let image = config.unpacked_bytes(&part::machine(&self.name))?;
        let seed = host.stub()?.bytes().len() as u64 + (4 << 20);
        // The least that mkfs.ext4 writes.
        let formatting = if self.has_data(host) { 0 } else { (self.wanted_data_bytes() >> 12).min(4 << 20) };
        let taken = self.data_disk(host).metadata().map_or(0, |disk| disk.blocks() * 512);
        Ok(DiskUsage {
            system_bytes: image + seed + formatting,
            growth_bytes: self.wanted_data_bytes().saturating_sub(taken),
        })
    }

    fn exists(&self, host: &Host) -> bool {
        self.system_folder(host).join("disk").exists() && self.data_bytes(host).is_some()
    }

    fn has_data(&self, host: &Host) -> bool {
        self.data_bytes(host).is_some()
    }

    fn data_path(&self, host: &Host) -> Option<PathBuf> {
        Some(self.data_disk(host))
    }

    fn files(&self) -> Vec<String> {
        let links = (0..qemu::PORTS).flat_map(|port| [qemu::link_socket(port), qemu::link_lock(port)]);
        links.chain([qemu::QEMU_LOG, qmp::SOCKET, runner::UNPLUG, SERVICE_LOG].map(String::from)).collect()
    }

    fn is_running(&self, host: &Host) -> Result<bool> {
        self.service_is_running(host)
    }

    /// Unpacks the system disk and writes the seed volume.
    fn create(&self, host: &Host, config: &MachineConfig) -> Result<()> {
        let folder = self.system_folder(host);
        config.unpack(host, &part::machine(&self.name), &folder)?;
        fs_err::set_permissions(folder.join("disk"), std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        if NATIVE.needs_uefi(&self.spec) {
            let (_, variables) = NATIVE.uefi().context("the host's UEFI firmware is gone")?;
            fsx::write(&folder.join(qemu::UEFI_VARIABLES), 0o600, fs_err::read(variables)?)?;
        }
        fsx::write(&folder.join(qemu::SEED), 0o600, first_boot::volume(config, &self.system, host.stub()?)?)
    }

    /// Creates the data disk or makes it larger. It never shrinks.
    fn provision(&self, host: &Host, _: &MachineConfig) -> Result<()> {
        let disk = fs_err::OpenOptions::new().create(true).append(true).mode(0o600).open(self.data_disk(host))?;
        Ok(disk.set_len(disk.metadata()?.len().max(self.wanted_data_bytes()))?)
    }

    fn connect(&self, host: &Host, purpose: Purpose) -> Result<Link> {
        self.wait_for_agent(host, purpose)
    }

    fn diagnose(&self, host: &Host, error: &anyhow::Error) -> Option<String> {
        (!error.is::<KvmFails>()).then(|| self.log_tails(host))
    }

    fn prune(&self, host: &Host, in_use: Option<&str>, _keep_data: bool) -> Result<()> {
        folder::prune(host, self, in_use)
    }
}
