//! A physical server in the lifecycle.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::definition::Redfish;
use super::install::{self, MEDIA};
use super::installation::{self, Stage};
use super::preflight;
use crate::fsx;
use crate::link::Link;
use crate::machine::capabilities::{Capabilities, Provisioning, Teardown};
use crate::machine::config::MachineConfig;
use crate::machine::folder;
use crate::machine::host::Host;
use crate::machine::info::{Info, Ownership};
use crate::machine::provider::{DiskUsage, Findings, History, Provider, Purpose};
use crate::machine::ssh::{self, Login};
use crate::machine::transition::{Transition, Wording};
use crate::product::part;

/// How long a change waits for a server that is installed, and may just be rebooting.
const PATIENCE: Duration = Duration::from_secs(300);

fn describe(transition: Transition) -> &'static str {
    match transition {
        Transition::Create | Transition::CreateOnKeptData => "take it into use",
        Transition::NewSystem | Transition::Recreate => "a new system, without the data of the old",
        Transition::NewSettings | Transition::Redefine => "note its new settings",
        Transition::Start => "it does not answer",
        Transition::Remove => "leave it running, with its data",
    }
}

impl Provider for Redfish {
    fn info(&self) -> Info<'_> {
        let bmc = self.settings.own("url").map(|url| format!(", BMC at {url}"));
        Info {
            description: format!("server at {}{}", self.address(), bmc.unwrap_or_default()),
            // Its first boot is over before the seed is ejected.
            runs_cloud_init: false,
            ..Info::new(&self.name, &self.system, &self.settings, Ownership::External, Wording::Custom(describe))
        }
    }

    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities { provisioning: self, teardown: self, ..Capabilities::NONE }
    }

    fn preflight(&self, host: &Host, config: &MachineConfig, _: History) -> Result<Findings> {
        preflight::check(self, host, config)
    }

    fn disk_usage(&self, host: &Host, config: &MachineConfig) -> Result<DiskUsage> {
        let iso = config.unpacked_bytes(&part::machine(&self.name))?;
        Ok(DiskUsage { system_bytes: if self.exists(host) { 0 } else { iso }, growth_bytes: 0 })
    }

    fn exists(&self, host: &Host) -> bool {
        self.is_installed(host)
    }

    fn has_data(&self, host: &Host) -> bool {
        self.exists(host)
    }

    fn files(&self) -> Vec<String> {
        [MEDIA, installation::FILE, ssh::KEYS_FOLDER].map(String::from).into()
    }

    fn is_running(&self, host: &Host) -> Result<bool> {
        Ok(self.exists(host) && host.logins.answers(&self.name, &host.events, self.ssh(host)?.probe())?)
    }

    /// The ISO is unpacked only here, once it is sure to be needed.
    fn provision(&self, host: &Host, config: &MachineConfig) -> Result<()> {
        if self.exists(host) {
            return Ok(());
        }
        install::run(self, host, config).with_context(|| format!("machine {}", self.name))
    }

    fn connect(&self, host: &Host, purpose: Purpose) -> Result<Link> {
        ensure!(self.exists(host), "the server no longer has this release's system: run the installer");
        self.ssh(host)?.connect(host.stub()?, purpose.patience(PATIENCE), purpose.turn(host, &self.name).as_deref())
    }

    fn diagnose(&self, _host: &Host, _error: &anyhow::Error) -> Option<String> {
        Some("The BMC shows the server's power and console.".to_owned())
    }

    /// The keys and the record of the installation last as long as the server's system does.
    fn prune(&self, host: &Host, in_use: Option<&str>, _keep_data: bool) -> Result<()> {
        let folder = host.machine_folder(&self.name);
        fsx::remove(&folder.join(MEDIA))?;
        match self.installation(host)? {
            Some(it) if it.stage == Stage::Installed && in_use == Some(&it.system) => it.save(&folder, Stage::InUse),
            Some(_) => Ok(()),
            None => folder::prune(host, self, None),
        }
    }
}

impl Provisioning for Redfish {
    fn is_wiped(&self, host: &Host) -> bool {
        self.stage(host) == Some(Stage::Installed)
    }
}

impl Teardown for Redfish {
    /// The server keeps its system and stays on, but Knarr's key no longer opens it.
    fn destroy(&self, host: &Host) -> Result<()> {
        if self.is_running(host)? { self.ssh(host)?.revoke_access() } else { Ok(()) }
    }
}
