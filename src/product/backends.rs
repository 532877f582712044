//! The machines that podman and Terraform make, and those that the site has.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::name::check_name;
use super::settings::{SettingSpec, SettingTable, Settings, number};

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

/// A server that the site has made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SshSpec {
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
    pub const SSH: Self = Self {
        shared: &[],
        own: &[
            SettingSpec { name: "host", secret: false, check: ssh_word },
            SettingSpec { name: "user", secret: false, check: ssh_word },
            SettingSpec {
                name: "port",
                secret: false,
                check: |port| if port.is_empty() { Ok(()) } else { number(port, 1..=65535).map(drop) },
            },
            SettingSpec { name: "address", secret: false, check: ssh_word },
            SettingSpec { name: "sudo_password", secret: true, check: one_line },
        ],
        agree: |_| Ok(()),
    };
}

/// What `ssh` cannot take for an option, nor a `ProxyCommand` for more than a word.
fn ssh_word(word: &str) -> Result<()> {
    let is_plain = !word.starts_with('-') && word.chars().all(|c| c.is_ascii_alphanumeric() || "-._@:%".contains(c));
    ensure!(is_plain, "give a name or an address as `ssh` takes it");
    Ok(())
}

fn one_line(password: &str) -> Result<()> {
    ensure!(!password.contains(['\n', '\r']), "a password is one line");
    Ok(())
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
    // podman takes any forward, but a connection to one of these would hang.
    for host in settings.publish.iter().flatten().map(|forward| forward.host) {
        ensure!(
            address.is_none_or(|address| address.is_ipv4() == host.is_ipv4()),
            "podman cannot forward {host} to the container's `address`: publish on an address of the same IP version"
        );
        ensure!(
            host.is_ipv4() || !(host.ip().is_loopback() || host.ip().is_unspecified()),
            "podman cannot forward {host}: publish on one of the IPv6 addresses of the host's network cards"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forward_that_podman_would_not_serve_is_refused() {
        for (address, publish, works) in [
            ("10.89.0.5/24", "80,0.0.0.0:53/udp", true),
            ("fd00::5/64", "[2001:db8::1]:80", true),
            ("10.89.0.5/24", "[2001:db8::1]:80", false),
            ("fd00::5/64", "80", false),
            ("fd00::5/64", "[::1]:80", false),
            ("fd00::5/64", "[::]:80", false),
        ] {
            let mut settings = Settings::default();
            for (key, value) in [("network", "lan"), ("address", address), ("publish", publish)] {
                SettingTable::OCI.set(&mut settings, key, value).unwrap();
            }
            assert_eq!(container_network(&settings).is_ok(), works, "{publish} to {address}");
        }
    }
}
