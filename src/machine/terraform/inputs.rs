//! Giving a module its variables and its seed, and applying it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::definition::Terraform;
use super::workspace::Workspace;
use crate::fsx;
use crate::machine::capabilities::Provisioning;
use crate::machine::config::MachineConfig;
use crate::machine::host::Host;
use crate::machine::seed::{self, Seed};
use crate::machine::ssh::Keys;
use crate::product::{TerraformSpec, template};

/// Holds the `inputs` of the last apply, if that succeeded.
const APPLIED: &str = "applied";
const SEED_IMAGE: &str = "seed.img";
/// The module's own folder for what it makes on the host.
const DATA: &str = "data";
pub(super) const FILES: [&str; 3] = [APPLIED, SEED_IMAGE, DATA];

impl Terraform {
    /// The module's variables that Knarr has a value for. The seed's volume is looked for in `seed_folder`.
    fn variables(
        &self,
        host: &Host,
        config: &MachineConfig,
        keys: &Keys,
        seed_folder: &Path,
    ) -> Result<BTreeMap<String, String>> {
        let built_in = [
            keys.user_data(config.cloud_config.as_deref(), &[]),
            Seed::new(config, &self.system, Vec::new()).meta_data(),
            seed_folder.join(SEED_IMAGE).display().to_string(),
            self.name.clone(),
            host.machine_folder(&self.name).join(DATA).display().to_string(),
        ];
        let built_in = TerraformSpec::BUILT_IN.map(String::from).into_iter().zip(built_in);
        let mut variables: BTreeMap<_, _> = built_in.filter(|(name, _)| self.spec.built_in.contains(name)).collect();
        for (name, text) in &self.spec.variables {
            variables.insert(name.clone(), template::expand(text, |name| config.names.text(name))?);
        }
        Ok(variables)
    }

    pub(super) fn prepare(
        &self,
        host: &Host,
        config: &MachineConfig,
        keys: &Keys,
        workspace: &Workspace,
    ) -> Result<()> {
        workspace.unpack_module(host, config)?;
        // A plan sees the volume that the machine has, so that its path shows as no change.
        let own = host.machine_folder(&self.name);
        let seed_folder = if own.join(SEED_IMAGE).exists() { &own } else { &workspace.0 };
        let user_data = keys.user_data(config.cloud_config.as_deref(), &[]);
        if self.spec.built_in.contains("seed_image") {
            let meta_data = Seed::new(config, &self.system, Vec::new()).meta_data();
            let volume = seed::fat_volume(&[("meta-data", meta_data.as_bytes()), ("user-data", user_data.as_bytes())])?;
            fsx::write(&workspace.0.join(SEED_IMAGE), 0o600, volume)?;
        }
        let uses_secret = |text: &String| {
            template::names(text).is_ok_and(|names| names.iter().any(|name| config.names.secret.contains(name)))
        };
        workspace.configure(&self.variables(host, config, keys, seed_folder)?, |name, value| {
            value == user_data || self.spec.variables.get(name).is_some_and(uses_secret)
        })
    }

    pub(super) fn apply(&self, host: &Host, config: &MachineConfig) -> Result<()> {
        let workspace = self.workspace(host);
        fsx::remove(&workspace.0.join(APPLIED))?;
        fsx::make_dir(&workspace.0.join(DATA), 0o700)?;
        self.prepare(host, config, &Keys::mint(&workspace.0)?, &workspace)?;
        host.events.task(format!("Applying the Terraform module of machine {}", self.name));
        workspace.apply()?;
        fsx::write(&workspace.0.join(APPLIED), 0o600, &self.inputs)
    }
}

impl Provisioning for Terraform {
    fn is_applied(&self, host: &Host) -> bool {
        std::fs::read_to_string(host.machine_folder(&self.name).join(APPLIED)).is_ok_and(|done| done == self.inputs)
    }

    fn is_up_to_date(&self, host: &Host, config: &MachineConfig) -> bool {
        let folder = host.machine_folder(&self.name);
        let same = || {
            let wanted = Keys::load(&folder)?.map(|keys| self.variables(host, config, &keys, &folder)).transpose()?;
            anyhow::Ok(wanted == self.workspace(host).variables()? && self.answers(host)?)
        };
        self.is_applied(host) && same().unwrap_or(false)
    }
}
