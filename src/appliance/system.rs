//! The settings of an appliance's own system, which are given as `MACHINE.KEY`.

use anyhow::{Result, ensure};

use crate::product::{SettingTable, Settings};

pub struct SystemSetting {
    pub key: &'static str,
    pub help: &'static str,
    pub secret: bool,
}

const fn open(key: &'static str, help: &'static str) -> SystemSetting {
    SystemSetting { key, help, secret: false }
}

pub const SETTINGS: [SystemSetting; 6] = [
    open("address", "The address with its prefix length, such as 192.0.2.10/24; empty for DHCP"),
    open("gateway", "The address of the gateway; may be empty"),
    open("dns", "The addresses of the name servers, with commas between them; may be empty"),
    open("hostname", "The host name; may be empty"),
    open("ssh_key", "An SSH public key that may log in as root; may be empty"),
    SystemSetting { key: "root_password", help: "The password of root; may be empty", secret: true },
];

pub(super) fn check(key: &str, value: &str) -> Result<()> {
    match key {
        "hostname" => ensure!(
            value.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)),
            "a host name has letters, digits, `-` and `.`"
        ),
        "ssh_key" => ensure!(
            value.lines().all(|line| ssh_key::PublicKey::from_openssh(line).is_ok()),
            "give the line of a .pub file"
        ),
        "root_password" => ensure!(!value.contains('\n'), "a password is one line"),
        _ => SettingTable::KVM.set(&mut Settings::default(), key, value)?,
    }
    Ok(())
}
