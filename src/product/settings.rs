//! A machine's settings: which there are, and how each is read from its text.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::forward::Forward;
use crate::net::Port;

/// The settings of one kind of machine.
#[derive(Clone, Copy, Debug)]
pub struct SettingTable {
    /// Those among [`Settings::KEYS`].
    pub shared: &'static [&'static str],
    pub own: &'static [SettingSpec],
    /// Checks the settings against each other.
    pub agree: fn(&Settings) -> Result<()>,
}

/// A setting that one kind of machine has to itself.
#[derive(Clone, Copy, Debug)]
pub struct SettingSpec {
    pub name: &'static str,
    /// It is kept as a secret answer is, and is never among the [`Settings`].
    pub secret: bool,
    pub check: fn(&str) -> Result<()>,
}

impl SettingTable {
    pub const KVM: Self = Self { shared: &Settings::KEYS, own: &[], agree: Settings::check };

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.shared.iter().copied().chain(self.own.iter().map(|key| key.name))
    }

    pub fn is_secret(self, name: &str) -> bool {
        self.own.iter().any(|key| key.name == name && key.secret)
    }

    /// Sets one setting from its text. A secret is only checked.
    pub fn set(self, settings: &mut Settings, name: &str, value: &str) -> Result<()> {
        match self.own.iter().find(|key| key.name == name) {
            Some(key) if key.secret => (key.check)(value).with_context(|| format!("{name} cannot be that")),
            Some(key) => {
                (key.check)(value.trim()).with_context(|| format!("{name} cannot be {value:?}"))?;
                settings.own.insert(name.to_owned(), value.trim().to_owned());
                Ok(())
            }
            None if self.shared.contains(&name) => settings.set(name, value),
            None => bail!("a machine has no setting `{name}`; {}", crate::text::suggest(name, self.names())),
        }
    }
}

/// A machine's settings, parsed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub memory_mib: u32,
    pub cpus: u32,
    pub data_gib: u32,
    pub boot_timeout_secs: u32,
    /// `None` forwards every app's ports from the same ports of 127.0.0.1.
    pub publish: Option<Vec<Forward>>,
    pub bridge: Option<String>,
    /// With its prefix length.
    pub address: Option<String>,
    pub gateway: Option<IpAddr>,
    pub dns: Vec<IpAddr>,
    /// Those of [`SettingTable::own`] that are set and are no secret.
    #[serde(default)]
    pub own: BTreeMap<String, String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            memory_mib: 1024,
            cpus: 2,
            data_gib: 16,
            boot_timeout_secs: 600,
            publish: None,
            bridge: None,
            address: None,
            gateway: None,
            dns: Vec::new(),
            own: BTreeMap::new(),
        }
    }
}

impl Settings {
    pub const KEYS: [&str; 9] =
        ["memory_mib", "cpus", "data_gib", "boot_timeout_secs", "publish", "bridge", "address", "gateway", "dns"];

    /// Sets one setting from its text. Lists are separated by commas; an empty text clears a network setting.
    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        self.parse(key, value.trim()).with_context(|| format!("{key} cannot be {value:?}"))
    }

    fn parse(&mut self, key: &str, value: &str) -> Result<()> {
        let given = Some(value).filter(|value| !value.is_empty());
        let items = || value.split(',').map(str::trim).filter(|item| !item.is_empty());
        match key {
            "memory_mib" => self.memory_mib = number(value, 64..=1 << 24)?,
            "cpus" => self.cpus = number(value, 1..=255)?,
            "data_gib" => self.data_gib = number(value, 1..=16_000)?,
            "boot_timeout_secs" => self.boot_timeout_secs = number(value, 1..=86_400)?,
            "publish" => self.publish = Some(items().map(str::parse).collect::<Result<_>>()?),
            "bridge" => self.bridge = given.map(interface).transpose()?,
            "address" => self.address = given.map(address).transpose()?,
            "gateway" => self.gateway = given.map(str::parse).transpose()?,
            _ => self.dns = items().map(str::parse).collect::<Result<_, _>>()?,
        }
        Ok(())
    }

    /// Checks the settings against each other.
    fn check(&self) -> Result<()> {
        let static_address = self.address.is_some() || self.gateway.is_some() || !self.dns.is_empty();
        ensure!(self.bridge.is_some() || !static_address, "address, gateway and dns need a bridge: set `bridge` too");
        ensure!(self.bridge.is_none() || self.address.is_some(), "a bridge needs an `address`, such as 192.0.2.10/24");
        Ok(())
    }

    /// One of its kind's own settings, unless that is unset or cleared.
    pub fn own(&self, key: &str) -> Option<&str> {
        self.own.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The machine's address on its bridge.
    pub fn lan_address(&self) -> Option<IpAddr> {
        self.address.as_ref()?.split('/').next()?.parse().ok()
    }

    /// The forwards of a machine whose apps listen on `ports`. A bridged machine has only those that are asked for.
    pub fn forwards(&self, ports: impl IntoIterator<Item = Port>) -> Vec<Forward> {
        match (&self.publish, &self.bridge) {
            (Some(forwards), _) => forwards.clone(),
            (None, Some(_)) => Vec::new(),
            (None, None) => ports.into_iter().map(Forward::same).collect(),
        }
    }
}

pub(super) fn number(text: &str, range: RangeInclusive<u32>) -> Result<u32> {
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.with_context(|| format!("give a whole number from {} to {}", range.start(), range.end()))
}

fn interface(text: &str) -> Result<String> {
    let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    ensure!(plain && text.len() < 16, "give the name of a bridge on the host, such as br0");
    Ok(text.to_owned())
}

fn address(text: &str) -> Result<String> {
    let (ip, length) = text.split_once('/').context("give an address with its prefix length, such as 192.0.2.10/24")?;
    number(length, 1..=if ip.parse::<IpAddr>()?.is_ipv4() { 32 } else { 128 })?;
    Ok(text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bad_settings_name_the_remedy() {
        for (key, value, remedy) in [
            ("memory", "1", "did you mean `memory_mib`?"),
            ("memory_mib", "2G", "whole number"),
            ("publish", "80:0", "HOST_PORT"),
            ("address", "192.0.2.1", "prefix length"),
            ("bridge", "br0,helper=x", "name of a bridge"),
        ] {
            let error = format!("{:#}", SettingTable::KVM.set(&mut Settings::default(), key, value).unwrap_err());
            assert!(error.contains(remedy), "{error}");
        }
    }
}
