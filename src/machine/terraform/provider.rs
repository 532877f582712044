//! A Terraform machine in the lifecycle.

use anyhow::{Context, Result, bail};

use super::definition::Terraform;
use super::{inputs, preflight, workspace};
use crate::link::Link;
use crate::machine::capabilities::{Capabilities, Teardown};
use crate::machine::config::MachineConfig;
use crate::machine::folder;
use crate::machine::host::Host;
use crate::machine::info::{Info, Ownership};
use crate::machine::provider::{DiskUsage, Findings, History, Provider, Purpose};
use crate::machine::ssh::{self, Login};
use crate::machine::transition::{Transition, Wording};

fn describe(transition: Transition) -> &'static str {
    match transition {
        Transition::Create => "apply its module",
        Transition::CreateOnKeptData => "apply its module to the state that was kept",
        Transition::Start => "apply its module again, since it does not answer",
        Transition::Remove => "remove its apps; what Terraform made stays until `uninstall --purge`",
        _ => "apply its module again",
    }
}

impl Provider for Terraform {
    fn info(&self) -> Info<'_> {
        Info {
            description: "made by a Terraform module".to_owned(),
            runs_cloud_init: true,
            ..Info::new(&self.name, &self.system, &self.settings, Ownership::Provisioned, Wording::Custom(describe))
        }
    }

    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities { provisioning: self, outputs: self, teardown: self, ..Capabilities::NONE }
    }

    fn preflight(&self, host: &Host, config: &MachineConfig, history: History) -> Result<Findings> {
        Ok(preflight::check(self, host, config, history))
    }

    fn disk_usage(&self, _: &Host, config: &MachineConfig) -> Result<DiskUsage> {
        Ok(DiskUsage { system_bytes: self.workspace_bytes(config)?, growth_bytes: 0 })
    }

    fn exists(&self, host: &Host) -> bool {
        matches!(self.workspace(host).outputs(), Ok(Some(_)))
    }

    fn has_data(&self, host: &Host) -> bool {
        self.workspace(host).holds_resources()
    }

    fn files(&self) -> Vec<String> {
        workspace::files().chain(inputs::FILES.map(String::from)).chain([ssh::KEYS_FOLDER.to_owned()]).collect()
    }

    fn is_running(&self, host: &Host) -> Result<bool> {
        self.answers(host)
    }

    fn provision(&self, host: &Host, config: &MachineConfig) -> Result<()> {
        self.apply(host, config)
    }

    fn connect(&self, host: &Host, purpose: Purpose) -> Result<Link> {
        let Some(ssh) = self.ssh(host)? else { bail!("no step can run on it, as its module has no output ssh_host") };
        ssh.connect(
            host.stub()?,
            purpose.patience(self.info().boot_timeout()),
            purpose.turn(host, &self.name).as_deref(),
        )
    }

    fn diagnose(&self, _: &Host, error: &anyhow::Error) -> Option<String> {
        error.is::<ssh::NoLogin>().then(|| {
            format!(
                "The module must give the machine `user_data` or `seed_image`, and its image needs cloud-init and \
                 sshd. If it is only slow, give --set {}.boot_timeout_secs=SECONDS",
                self.name
            )
        })
    }

    /// All that is here may be needed to destroy what the state holds.
    fn prune(&self, host: &Host, in_use: Option<&str>, keep_data: bool) -> Result<()> {
        let needed = in_use.is_some() || keep_data || self.has_data(host);
        if needed { Ok(()) } else { folder::prune(host, self, None) }
    }
}

impl Teardown for Terraform {
    fn destroy(&self, host: &Host) -> Result<()> {
        if self.has_data(host) {
            host.events.task(format!("Destroying machine {}", self.name));
            let kept = || format!("machine {} is not destroyed, and its state is kept", self.name);
            self.workspace(host).destroy().with_context(kept)?;
        }
        Ok(())
    }

    fn leftovers(&self, host: &Host) -> Option<String> {
        let (name, folder) = (&self.name, host.machine_folder(&self.name));
        self.has_data(host).then(|| {
            format!(
                "what Terraform made for machine {name} stays, with its state in {}; `install` goes on from there, and `uninstall --purge` destroys it",
                folder.display()
            )
        })
    }
}
