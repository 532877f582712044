//! cloud-init's NoCloud seed: the user's cloud-config, and what a kind of machine adds to it.

use std::io::{Seek, Write};

use anyhow::Result;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::Request;

/// What cloud-init reads at a system's first boot.
pub(super) struct Seed<'a> {
    hostname: &'a str,
    system: &'a str,
    /// Each with its type, such as `cloud-config` or `cloud-boothook`.
    parts: Vec<(&'a str, &'a str)>,
}

impl<'a> Seed<'a> {
    /// The kind's own `parts` come before the user's cloud-config.
    pub fn new(request: &'a Request, system: &'a str, mut parts: Vec<(&'a str, &'a str)>) -> Self {
        parts.extend(request.config.as_deref().map(|config| ("cloud-config", config)));
        Self { hostname: &request.name, system, parts }
    }

    /// JSON is YAML.
    pub fn meta_data(&self) -> String {
        let (instance, hostname) = (format!("knarr-{}", self.system), self.hostname.replace(['.', '_'], "-"));
        json!({"instance-id": instance, "local-hostname": hostname}).to_string()
    }

    /// A MIME archive. Its parts are in base64, the only form in which cloud-init keeps text that is not ASCII.
    pub fn user_data(&self) -> String {
        use base64::prelude::*;
        let boundary = format!("knarr-{}", hex::encode(&Sha256::digest(self.system)[..8]));
        let mut text = format!("Content-Type: multipart/mixed; boundary=\"{boundary}\"\nMIME-Version: 1.0\n");
        for (kind, body) in &self.parts {
            text += &format!("\n--{boundary}\nContent-Type: text/{kind}; charset=\"utf-8\"\n");
            text += &if body.is_ascii() && !body.contains(&boundary) {
                format!("\n{body}")
            } else {
                format!("Content-Transfer-Encoding: base64\n\n{}\n", BASE64_STANDARD.encode(body))
            };
        }
        text + &format!("\n--{boundary}--\n")
    }
}

/// The image of a FAT volume with the label that cloud-init looks for.
pub(super) fn fat_volume(files: &[(&str, &[u8])]) -> Result<Vec<u8>> {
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
