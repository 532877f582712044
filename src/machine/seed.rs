//! cloud-init's NoCloud seed: the user's cloud-config, and what a kind of machine adds to it.

use std::io::{Seek, Write};

use anyhow::Result;
use serde_json::{Value, json};

use super::config::MachineConfig;
use crate::product::{Settings, cloud_config};

/// What cloud-init reads at a system's first boot.
pub(crate) struct Seed<'a> {
    hostname: &'a str,
    system: &'a str,
    /// Each with its type, such as `cloud-config` or `cloud-boothook`.
    parts: Vec<(&'a str, &'a str)>,
}

impl<'a> Seed<'a> {
    /// The kind's own `parts` come before the user's cloud-config.
    pub fn new(config: &'a MachineConfig, system: &'a str, parts: Vec<(&'a str, &'a str)>) -> Self {
        Self::of(&config.name, system, parts, config.cloud_config.as_deref())
    }

    pub fn of(hostname: &'a str, system: &'a str, mut parts: Vec<(&'a str, &'a str)>, user: Option<&'a str>) -> Self {
        parts.extend(user.map(|text| (cloud_config::mime_subtype(text), text)));
        Self { hostname, system, parts }
    }

    /// JSON is YAML.
    pub fn meta_data(&self) -> String {
        let (instance, hostname) = (format!("knarr-{}", self.system), self.hostname.replace(['.', '_'], "-"));
        json!({"instance-id": instance, "local-hostname": hostname}).to_string()
    }

    pub fn user_data(&self) -> String {
        super::mime::archive(self.parts.iter().copied())
    }
}

/// A machine's static address, as a subnet of the network configuration's first version.
pub(super) fn subnet(settings: &Settings) -> Value {
    let is_v6 = settings.lan_address().is_some_and(|address| address.is_ipv6());
    let mut subnet = json!({"type": if is_v6 { "static6" } else { "static" }, "address": settings.address});
    if let Some(gateway) = settings.gateway {
        subnet["gateway"] = json!(gateway);
    }
    if !settings.dns.is_empty() {
        subnet["dns_nameservers"] = json!(settings.dns);
    }
    subnet
}

/// The image of a FAT volume with the label that cloud-init looks for.
pub(crate) fn fat_volume(files: &[(&str, &[u8])]) -> Result<Vec<u8>> {
    let content: usize = files.iter().map(|(_, bytes)| bytes.len()).sum();
    let mut volume = std::io::Cursor::new(vec![0; (content + (4 << 20)).next_multiple_of(1 << 20)]);
    fatfs::format_volume(&mut volume, fatfs::FormatVolumeOptions::new().volume_label(*b"CIDATA     "))?;
    volume.rewind()?;
    let system = fatfs::FileSystem::new(&mut volume, fatfs::FsOptions::new())?;
    for (name, bytes) in files {
        system.root_dir().create_file(name)?.write_all(bytes)?;
    }
    system.unmount()?;
    Ok(volume.into_inner())
}
