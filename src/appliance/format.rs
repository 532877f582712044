//! The forms of an appliance, and what each needs of its guest.

use std::str::FromStr;

/// The name of the property in the bill of materials that lists which of the drivers a machine's disk has.
pub const DRIVERS: &str = "knarr:drivers";
/// And of the one that says that the disk has SSH host keys.
pub const HOST_KEYS: &str = "knarr:host-keys";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Ova,
    Qcow2,
    Vhdx,
}

impl Format {
    pub const ALL: [Self; 3] = [Self::Ova, Self::Qcow2, Self::Vhdx];

    pub fn name(self) -> &'static str {
        ["ova", "qcow2", "vhdx"][self as usize]
    }

    pub(super) fn hypervisor(self) -> &'static str {
        ["vSphere", "KVM", "Hyper-V"][self as usize]
    }

    /// The kernel's modules for that hypervisor's devices, each with what it drives.
    pub fn drivers(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Ova => &[
                ("vmw_pvscsi", "its disks"),
                ("vmxnet3", "its network"),
                ("ata_piix", "the CD with the OVF properties"),
            ],
            Self::Qcow2 => &[("virtio_blk", "its disks"), ("virtio_net", "its network")],
            Self::Vhdx => &[("hv_storvsc", "its disks"), ("hv_netvsc", "its network")],
        }
    }
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|format| format.name() == name).ok_or("give ova, qcow2 or vhdx")
    }
}
