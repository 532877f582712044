//! The NoCloud volume: the user's cloud-config, Knarr's boothook and the agent.

use std::io::{Read, Seek, Write};

use anyhow::Result;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::qemu;
use crate::link::Stub;
use crate::product::Settings;

const BOOTHOOK: &str = include_str!("boothook.sh");

/// What cloud-init reads at a system's first boot.
pub(super) struct Seed<'a> {
    pub hostname: &'a str,
    pub config: Option<&'a str>,
    pub settings: &'a Settings,
    /// Holds cloud-init back until the machine's packages are installed.
    pub packages_first: bool,
}

impl Seed<'_> {
    /// Covers what the release and the site chose. Another stub or boothook is no reason for a new system.
    pub fn identity(&self) -> Value {
        let Settings { bridge, address, gateway, dns, .. } = self.settings;
        json!([self.config, bridge.is_some(), address, gateway, dns])
    }

    /// Writes the volume into an empty file.
    pub fn write(&self, file: &mut fs_err::File, instance: &str, stub: &Stub) -> Result<()> {
        // JSON is YAML.
        let meta =
            json!({"instance-id": instance, "local-hostname": self.hostname.replace(['.', '_'], "-")}).to_string();
        let (user, network) = (self.user_data(), self.network().to_string());
        let mut files = vec![
            ("meta-data", meta.as_bytes()),
            ("user-data", user.as_bytes()),
            ("network-config", network.as_bytes()),
            ("agent", stub.bytes()),
            ("agent.sha256", stub.digest().as_bytes()),
        ];
        files.extend(self.packages_first.then_some(("packages-first", &b""[..])));
        let content: usize = files.iter().map(|(_, bytes)| bytes.len()).sum();
        let mut volume = std::io::Cursor::new(vec![0; (content + (4 << 20)).next_multiple_of(1 << 20)]);
        format(&mut volume, &files)?;
        Ok(file.write_all(volume.get_ref())?)
    }

    /// A MIME archive. Its parts are in base64, the only form in which cloud-init keeps text that is not ASCII.
    fn user_data(&self) -> String {
        use base64::prelude::*;
        let boundary = format!("knarr-{}", hex::encode(&Sha256::digest(BOOTHOOK)[..8]));
        let mut text = format!("Content-Type: multipart/mixed; boundary=\"{boundary}\"\nMIME-Version: 1.0\n");
        let config = self.config.map(|config| ("cloud-config", config));
        for (kind, body) in [("cloud-boothook", BOOTHOOK)].into_iter().chain(config) {
            text += &format!("\n--{boundary}\nContent-Type: text/{kind}; charset=\"utf-8\"\n");
            text += &if body.is_ascii() && !body.contains(&boundary) {
                format!("\n{body}")
            } else {
                format!("Content-Transfer-Encoding: base64\n\n{}\n", BASE64_STANDARD.encode(body))
            };
        }
        text + &format!("\n--{boundary}--\n")
    }

    /// Static addresses throughout, so that nothing waits for a DHCP server.
    fn network(&self) -> Value {
        let card = |name: &str, mac: &str, subnet: Value| json!({"type": "physical", "name": name, "mac_address": mac, "subnets": [subnet]});
        let mut user = json!({"type": "static", "address": format!("{}/24", qemu::USER_ADDRESS)});
        let mut cards = Vec::new();
        match &self.settings.address {
            Some(address) => {
                let mut lan =
                    json!({"type": if address.contains(':') { "static6" } else { "static" }, "address": address});
                if let Some(gateway) = self.settings.gateway {
                    lan["gateway"] = json!(gateway);
                }
                if !self.settings.dns.is_empty() {
                    lan["dns_nameservers"] = json!(self.settings.dns);
                }
                cards.push(card("eth1", &qemu::bridge_mac(self.settings), lan));
            }
            // Answers to the LAN's clients of a published port go this way. Nothing else gets out.
            None => user["gateway"] = json!(qemu::USER_GATEWAY),
        }
        cards.insert(0, card("eth0", qemu::USER_MAC, user));
        json!({"version": 1, "config": cards})
    }
}

fn format(volume: &mut (impl Read + Write + Seek), files: &[(&str, &[u8])]) -> Result<()> {
    fatfs::format_volume(&mut *volume, fatfs::FormatVolumeOptions::new().volume_label(*b"CIDATA     "))?;
    volume.rewind()?;
    let system = fatfs::FileSystem::new(volume, fatfs::FsOptions::new())?;
    for (name, bytes) in files {
        system.root_dir().create_file(name)?.write_all(bytes)?;
    }
    Ok(system.unmount()?)
}
