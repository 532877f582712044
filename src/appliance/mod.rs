//! A `Kvm` machine as an appliance for the site's own hypervisor: its export, and the answers at its first boot.
//!
//! It has three disks. The system disk is the vendor's as it is. The setup disk has a seed for cloud-init and the
//! installer, which the first boot runs with `--here`. The data disk is empty.

mod disks;
#[allow(missing_docs)]
pub(crate) mod export;
#[allow(missing_docs)]
pub(crate) mod first_boot;
#[allow(missing_docs)]
pub(crate) mod format;
mod hypervisor;
mod ova;
mod ovf;
#[allow(missing_docs)]
pub(crate) mod system;
