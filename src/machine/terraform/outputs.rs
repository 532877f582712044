//! What a module's outputs say of its machine.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::definition::Terraform;
use crate::machine::capabilities::Outputs;
use crate::machine::host::Host;
use crate::machine::ssh::{Login, SshClient};

impl Outputs for Terraform {
    fn values(&self, host: &Host) -> Result<BTreeMap<String, String>> {
        let mut vars = BTreeMap::new();
        for (name, output) in self.workspace(host).outputs()?.unwrap_or_default() {
            let text = output.value.as_str().map_or_else(|| output.value.to_string(), str::to_owned);
            if output.sensitive {
                host.events.hide(&text);
            }
            vars.insert(name, text);
        }
        if let Some(address) = vars.get("ssh_host").cloned() {
            vars.entry("address".to_owned()).or_insert(address);
        }
        Ok(vars)
    }

    fn has_agent(&self, host: &Host) -> bool {
        !matches!(self.ssh(host), Ok(None))
    }
}

impl Terraform {
    pub(super) fn ssh(&self, host: &Host) -> Result<Option<SshClient>> {
        let outputs = self.values(host)?;
        let Some(address) = outputs.get("ssh_host") else { return Ok(None) };
        let port = outputs.get("ssh_port").map_or(Ok(22), |port| port.parse());
        SshClient::new(&host.machine_folder(&self.name), address, port.context("the output ssh_port is no port")?)
            .map(Some)
    }

    /// A module that names no SSH host has nothing that could fail to answer.
    pub(super) fn answers(&self, host: &Host) -> Result<bool> {
        Ok(self.ssh(host)?.is_none_or(|ssh| ssh.probe().is_ok()))
    }
}
