//! A virtual machine's record, and where its disks lie.

use std::path::PathBuf;

use crate::machine::accel::Accel;
use crate::machine::folder;
use crate::machine::host::Host;
use crate::product::{Forward, KvmSpec, Settings};
use crate::service::{Backend, ServiceSpec};
use crate::state::schema::{stored_struct, v1};

pub(super) const DATA_DISK: &str = "data.raw";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Kvm {
    pub name: String,
    /// Follows from the image and the seed.
    pub system: String,
    pub spec: KvmSpec,
    pub settings: Settings,
    pub forwards: Vec<Forward>,
    pub accel: Accel,
    pub emulated: bool,
    /// KVM looked usable but did not run this guest, so `auto` does not try it again.
    pub kvm_failed: bool,
    pub manager: Backend,
    pub service: ServiceSpec,
}

stored_struct!(Kvm => v1::Kvm { name, system, spec, settings, forwards, accel, emulated, kvm_failed, manager, service });

impl Kvm {
    pub(super) fn system_folder(&self, host: &Host) -> PathBuf {
        folder::system(host, &self.name, &self.system)
    }

    pub(super) fn data_disk(&self, host: &Host) -> PathBuf {
        host.machine_folder(&self.name).join(DATA_DISK)
    }

    /// The size of the data disk, if there is one.
    pub(super) fn data_bytes(&self, host: &Host) -> Option<u64> {
        Some(self.data_disk(host).metadata().ok()?.len())
    }

    pub(super) fn wanted_data_bytes(&self) -> u64 {
        u64::from(self.settings.data_gib) << 30
    }
}
