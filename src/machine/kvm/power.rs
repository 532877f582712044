//! Switching a virtual machine on and off, through its service on the host.

use anyhow::Result;

use super::definition::Kvm;
use super::{qemu, runner};
use crate::fsx;
use crate::machine::capabilities::{Power, Provisioning};
use crate::machine::host::Host;
use crate::service::{Manager, Status};

impl Kvm {
    fn manager(&self, host: &Host) -> Manager {
        Manager::new(self.manager, &host.layout)
    }

    pub(super) fn service_is_running(&self, host: &Host) -> Result<bool> {
        Ok(matches!(self.manager(host).status(&self.service)?, Status::Running { .. }))
    }
}

impl Provisioning for Kvm {
    fn is_applied(&self, host: &Host) -> bool {
        self.manager(host).installed_as(&self.service)
    }
}

impl Power for Kvm {
    fn start(&self, host: &Host) -> Result<()> {
        let manager = self.manager(host);
        if !self.is_applied(host) {
            manager.install(&self.service)?;
            manager.enable(&self.service)?;
        }
        if !self.service_is_running(host)? {
            // Its manager may be restarting it, and would go on calling it failed.
            manager.stop(&self.service)?;
            for stale in [runner::UNPLUG, qemu::QEMU_LOG] {
                fsx::remove(&host.machine_folder(&self.name).join(stale))?;
            }
            manager.start(&self.service)?;
        }
        Ok(())
    }

    fn stop(&self, host: &Host) -> Result<()> {
        self.manager(host).stop(&self.service)
    }

    fn disable(&self, host: &Host, force: bool) -> Result<()> {
        let marker = host.machine_folder(&self.name).join(runner::UNPLUG);
        if force && host.machine_folder(&self.name).exists() {
            fs_err::write(&marker, "")?;
        }
        self.manager(host).remove(&self.service)?;
        fsx::remove(&marker)
    }
}
