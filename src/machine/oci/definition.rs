//! A container machine's record, and the names that follow from it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;

use anyhow::Result;

use crate::machine::config::{MachineConfig, short_hash};
use crate::machine::host::Host;
use crate::machine::provider::Resolve;
use crate::product::{Forward, OciSpec, Settings, part};
use crate::state::schema::{stored_struct, v1};

/// In the machine's folder: its data volume.
pub(super) const DATA: &str = "data";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Oci {
    pub name: String,
    /// Follows from the image and the network, since podman fixes both when it makes a container.
    pub system: String,
    pub image: String,
    pub settings: Settings,
    /// On the host's network, these are the apps' own ports.
    pub forwards: Vec<Forward>,
}

stored_struct!(Oci => v1::Oci { name, system, image, settings, forwards });

impl Resolve for Oci {
    type Spec = OciSpec;

    fn resolve(spec: &OciSpec, _: &Host, config: &MachineConfig, _: Option<&Self>) -> Result<Self> {
        let (name, settings) = (config.name.clone(), config.settings.clone());
        let image = config.digest(&part::image(&spec.image))?;
        let own_ports = config.ports.iter().copied().filter(|_| settings.address.is_none());
        let system = serde_json::json!([image, settings.address, settings.own("network"), settings.publish]);
        let (system, forwards) = (short_hash(system.to_string(), 4), settings.forwards(own_ports));
        Ok(Self { name, system, image: spec.image.clone(), settings, forwards })
    }
}

impl Oci {
    pub(super) fn volume(&self, host: &Host) -> PathBuf {
        host.machine_folder(&self.name).join(DATA)
    }

    /// Two roots on one host share podman, so the name tells them apart.
    pub(super) fn container_of(&self, host: &Host, system: &str) -> String {
        let site = short_hash(host.folder().as_os_str().as_encoded_bytes(), 4);
        format!("{}-{}-{site}-{system}", host.product, self.name)
    }

    pub(super) fn container(&self, host: &Host) -> String {
        self.container_of(host, &self.system)
    }

    pub(super) fn image_of(&self, host: &Host, system: &str) -> String {
        format!("localhost/knarr/machine:{}-{system}", short_hash(self.container_of(host, system), 4))
    }

    /// The subnet of its address and the host's address in it, where Knarr is to make a network for that.
    pub(super) fn subnet(&self) -> Option<(String, IpAddr)> {
        let address = self.settings.address.as_ref().filter(|_| self.settings.own("network").is_none())?;
        let (ip, length) = address.split_once('/')?;
        let length: u32 = length.parse().ok()?;
        let [first, gateway]: [IpAddr; 2] = match ip.parse().ok()? {
            IpAddr::V4(ip) => {
                let first = ip.to_bits() & (u32::MAX << (32 - length.clamp(1, 32)));
                [first, first | 1].map(|bits| Ipv4Addr::from(bits).into())
            }
            IpAddr::V6(ip) => {
                let first = ip.to_bits() & (u128::MAX << (128 - length.clamp(1, 128)));
                [first, first | 1].map(|bits| Ipv6Addr::from(bits).into())
            }
        };
        Some((format!("{first}/{length}"), gateway))
    }

    /// All machines with an address in one subnet share its network.
    pub(super) fn network(&self) -> String {
        let made = self.subnet().map(|(subnet, _)| format!("knarr-{}", subnet.replace('/', "-").replace(':', ".")));
        made.unwrap_or_else(|| self.settings.own("network").unwrap_or("host").to_owned())
    }
}
