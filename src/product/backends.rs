//! The machines that podman and Terraform make.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::name::check_name;
use super::settings::{SettingSpec, SettingTable, Settings};

/// A container of a carried image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OciSpec {
    /// Its name among the manifest's `images`.
    pub image: String,
    pub settings: BTreeMap<String, String>,
}

/// A Terraform module, apart from its files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TerraformSpec {
    /// The module's variables that values and vars go into. They still hold `${{ name }}`.
    pub variables: BTreeMap<String, String>,
    /// Those of [`Self::BUILT_IN`] that the module declares.
    pub built_in: BTreeSet<String>,
    /// Whether the module has the output `ssh_host`.
    pub ssh: bool,
    pub settings: BTreeMap<String, String>,
}

impl TerraformSpec {
    /// The variables that Knarr fills in.
    pub const BUILT_IN: [&str; 5] = ["user_data", "meta_data", "seed_image", "machine_name", "machine_dir"];
}

impl SettingTable {
    pub const OCI: Self = Self {
        shared: &["address", "publish", "boot_timeout_secs"],
        own: &[SettingSpec { name: "network", secret: false, check: network }],
        agree: container_network,
    };
    pub const TERRAFORM: Self = Self { shared: &["boot_timeout_secs"], own: &[], agree: |_| Ok(()) };
}

fn network(name: &str) -> Result<()> {
    if name.is_empty() { Ok(()) } else { check_name(name) }
}

fn container_network(settings: &Settings) -> Result<()> {
    let (network, address) = (settings.own("network"), settings.lan_address());
    ensure!(network.is_none() || address.is_some(), "a `network` needs an `address` on it, such as 10.89.0.10/24");
    ensure!(
        network.is_some() || settings.publish.as_ref().is_none_or(Vec::is_empty),
        "`publish` needs a `network` that has a way out; with no `address`, the apps listen on the host itself"
    );
    Ok(())
}
