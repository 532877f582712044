//! Switching a virtual machine on and off, through its service on the host.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::definition::Kvm;
use super::{qemu, qmp, runner};
use crate::machine::capabilities::{Power, Provisioning};
use crate::machine::host::Host;
use crate::service::{Manager, Status};
use crate::{fsx, poll};

impl Kvm {
    fn manager(&self, host: &Host) -> Manager {
        Manager::new(self.manager, &host.layout)
    }

    pub(super) fn service_is_running(&self, host: &Host) -> Result<bool> {
        Ok(matches!(self.manager(host).status(&self.service)?, Status::Running { .. }))
    }

    /// Lets a paused guest go on. QEMU repeats the write that failed, and pauses it again if that fails too.
    fn resume(&self, host: &Host, cause: &str) -> Result<()> {
        let folder = host.machine_folder(&self.name);
        host.events.task(format!("Resuming machine {}", self.name));
        qmp::execute(&folder, "cont")?;
        let paused_again = poll::until(Duration::from_secs(2), || qmp::is_out_of_space(&folder));
        ensure!(!paused_again, "it is paused again, because {cause}");
        Ok(())
    }
}

impl Provisioning for Kvm {
    fn is_applied(&self, host: &Host) -> bool {
        self.manager(host).installed_as(&self.service) && !self.lacks_account()
    }
}

impl Power for Kvm {
    fn start(&self, host: &Host) -> Result<()> {
        let manager = self.manager(host);
        if !self.is_applied(host) {
            self.add_account(host)?;
            manager.install(&self.service)?;
            manager.enable(&self.service)?;
            flush_definitions(host)?;
        }
        if !self.service_is_running(host)? {
            // Its manager may be restarting it, and would go on calling it failed.
            manager.stop(&self.service)?;
            for stale in [runner::UNPLUG, qemu::QEMU_LOG] {
                fsx::remove(&host.machine_folder(&self.name).join(stale))?;
            }
            manager.start(&self.service)?;
        } else if let Some(cause) = self.pause_cause(host) {
            self.resume(host, &cause)?;
        }
        Ok(())
    }

    fn pause_cause(&self, host: &Host) -> Option<String> {
        let folder = host.machine_folder(&self.name);
        qmp::is_out_of_space(&folder)
            .then(|| format!("the host's disk ran full under {}: make room there, then run `start`", folder.display()))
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
        fsx::remove(&marker)?;
        // The account has nothing, and must not stand in the way of the rest.
        if let Err(error) = self.remove_account(host) {
            host.events.warn(format!("the account of machine {} stays: {error:#}", self.name));
        }
        flush_definitions(host)
    }
}

/// Waits until the host's accounts and its list of services to start at boot are on the disk.
fn flush_definitions(host: &Host) -> Result<()> {
    fsx::sync_all_if_exists(host.layout.config_home())
}
