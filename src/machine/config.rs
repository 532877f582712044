//! What a flow and a site ask of a machine.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::accel::Accel;
use super::host::Host;
use crate::fsx;
use crate::install::{Payload, Variables};
use crate::net::Port;
use crate::product::{MachineSpec, Settings};
use crate::service::Backend;
use crate::sha256::Sha256;

/// All that a machine is made from. It holds secrets, and so is never stored.
pub(crate) struct MachineConfig {
    pub name: String,
    pub spec: MachineSpec,
    pub settings: Settings,
    /// The secret settings. A kind that needs one after this run keeps it in its folder, for its owner's eyes only.
    pub secrets: BTreeMap<String, String>,
    /// The cloud-config, with its names resolved.
    pub cloud_config: Option<String>,
    /// What `${{ name }}` stands for, secrets included.
    pub names: Variables,
    /// Those that its apps listen on.
    pub ports: Vec<Port>,
    pub accel: Accel,
    /// The host's service manager.
    pub manager: Backend,
    pub payload: Payload,
}

impl MachineConfig {
    /// The digest of a part of the installer. It is empty if there is no such part.
    pub(super) fn digest(&self, part: &str) -> Result<String> {
        Ok(self.payload.measure(part)?.unwrap_or_default().digest)
    }

    /// What a part of the installer takes on disk.
    pub(super) fn unpacked_bytes(&self, part: &str) -> Result<u64> {
        Ok(self.payload.measure(part)?.unwrap_or_default().disk_bytes)
    }

    /// Unpacks a part of the installer, in the place of whatever is at `to`.
    pub(super) fn unpack(&self, host: &Host, part: &str, to: &Path) -> Result<()> {
        fsx::remove(to)?;
        let bytes = self.payload.measure(part)?.unwrap_or_default().packed_bytes;
        host.events.transfer(format!("Unpacking machine {}", self.name), bytes);
        self.payload.unfold(part, to, &|bytes| host.events.progress(bytes))
    }
}

/// The first `bytes` bytes of a text's SHA-256, in hex. Installed systems are known by such ids.
pub(super) fn short_hash(text: impl AsRef<[u8]>, bytes: usize) -> String {
    hex::encode(&Sha256::digest(text)[..bytes])
}
