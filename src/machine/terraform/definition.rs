//! A Terraform machine's record, and how it follows from the configuration.

use anyhow::Result;
use serde_json::{Value, json};

use super::workspace::Workspace;
use crate::machine::config::{MachineConfig, short_hash};
use crate::machine::host::Host;
use crate::machine::provider::Resolve;
use crate::product::{Settings, TerraformSpec, part, template};
use crate::state::schema::{stored_struct, v1};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Terraform {
    pub name: String,
    /// Follows from the seed.
    pub system: String,
    /// Follows from the module, its providers, its program and its variables, secret ones aside.
    pub inputs: String,
    pub spec: TerraformSpec,
    pub settings: Settings,
}

stored_struct!(Terraform => v1::Terraform { name, system, inputs, spec, settings });

fn parts(name: &str) -> [String; 3] {
    [part::machine(name), part::providers(name), part::terraform(name)]
}

impl Resolve for Terraform {
    type Spec = TerraformSpec;

    fn resolve(spec: &TerraformSpec, _: &Host, config: &MachineConfig, _: Option<&Self>) -> Result<Self> {
        let hash = |what: Value| short_hash(what.to_string(), 8);
        let mut inputs = vec![json!(config.cloud_config)];
        for part in parts(&config.name) {
            inputs.push(config.digest(&part)?.into());
        }
        let names = &config.names;
        let public = |name: &str| if names.secret.contains(name) { Ok(String::new()) } else { names.text(name) };
        for text in spec.variables.values() {
            inputs.push(template::expand(text, public)?.into());
        }
        Ok(Self {
            name: config.name.clone(),
            system: hash(json!(config.cloud_config)),
            inputs: hash(inputs.into()),
            spec: spec.clone(),
            settings: config.settings.clone(),
        })
    }
}

impl Terraform {
    pub(super) fn workspace(&self, host: &Host) -> Workspace {
        Workspace(host.machine_folder(&self.name))
    }

    /// What its module, its providers and its program take on disk.
    pub(super) fn workspace_bytes(&self, config: &MachineConfig) -> Result<u64> {
        parts(&self.name).iter().map(|part| config.unpacked_bytes(part)).sum()
    }
}
