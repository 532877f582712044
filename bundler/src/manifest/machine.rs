//! The entries of `machines`.

use std::collections::BTreeMap;

use knarr::internal::flow::{Body, Fields, Mistake, Node, Plain, Read, choose};
use knarr::internal::product::SettingTable;
use knarr::orchestration::BootBackend;
use knarr::product::Firmware;

use super::structs::one_of;

pub struct Machine {
    pub kind: MachineKind,
    /// In the form that `Configure` takes.
    pub settings: BTreeMap<String, String>,
    pub packages: Option<String>,
    /// The path of the image's dpkg status file.
    pub installed: Option<String>,
}

/// What differs between the kinds of machine.
pub enum MachineKind {
    Kvm(Kvm),
    Redfish {
        iso: Option<String>,
    },
    /// With the name of its image.
    Oci(Option<String>),
    Terraform(Terraform),
    Ssh,
}

pub struct Terraform {
    pub module: Option<String>,
    pub providers: Option<String>,
    pub executable: Option<String>,
    pub variables: BTreeMap<String, String>,
}

pub struct Kvm {
    pub disk: Option<String>,
    pub kernel: Option<String>,
    pub initrd: Option<String>,
    pub cmdline: Option<String>,
    pub firmware: Option<Firmware>,
}

impl Machine {
    pub fn backend(&self) -> BootBackend {
        match self.kind {
            MachineKind::Kvm(_) => BootBackend::Kvm,
            MachineKind::Redfish { .. } => BootBackend::Redfish,
            MachineKind::Oci(_) => BootBackend::Oci,
            MachineKind::Terraform(_) => BootBackend::Terraform,
            MachineKind::Ssh => BootBackend::Ssh,
        }
    }

    /// Reads what all kinds of machine have, and the settings of its kind.
    fn with(kind: MachineKind, keys: SettingTable, fields: &mut Fields) -> Self {
        let settings = keys.names().filter_map(|key| Some((key.to_owned(), fields.with(key, setting)?))).collect();
        Self { kind, settings, packages: fields.optional("packages"), installed: fields.optional("installed") }
    }
}

impl Read for Machine {
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        one_of(
            &[("Kvm", kvm), ("Oci", oci), ("Redfish", redfish), ("Ssh", ssh), ("Terraform", terraform)],
            "machine that this Knarr builds",
            node,
            mistakes,
        )
    }
}

fn kvm(fields: &mut Fields) -> Machine {
    let firmwares = [("Bios", Firmware::Bios), ("Uefi", Firmware::Uefi)];
    let kvm = Kvm {
        disk: fields.required("disk"),
        kernel: fields.optional("kernel"),
        initrd: fields.optional("initrd"),
        cmdline: fields.optional("cmdline"),
        firmware: fields.with("firmware", |node, mistakes| choose(&firmwares, "firmware", node, mistakes)),
    };
    Machine::with(MachineKind::Kvm(kvm), SettingTable::KVM, fields)
}

fn redfish(fields: &mut Fields) -> Machine {
    Machine::with(MachineKind::Redfish { iso: fields.required("iso") }, SettingTable::REDFISH, fields)
}

fn oci(fields: &mut Fields) -> Machine {
    Machine::with(MachineKind::Oci(fields.required("image")), SettingTable::OCI, fields)
}

fn ssh(fields: &mut Fields) -> Machine {
    Machine::with(MachineKind::Ssh, SettingTable::SSH, fields)
}

fn terraform(fields: &mut Fields) -> Machine {
    let variables: BTreeMap<String, Plain> = fields.or_default("variables");
    let terraform = Terraform {
        module: fields.required("module"),
        providers: fields.optional("providers"),
        executable: fields.optional("executable"),
        variables: variables.into_iter().map(|(name, value)| (name, value.0)).collect(),
    };
    Machine::with(MachineKind::Terraform(terraform), SettingTable::TERRAFORM, fields)
}

/// A number, a string, or a list of them.
fn setting(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<String> {
    let items =
        if let Body::List(_) = node.body { Vec::read(node, mistakes)? } else { vec![Plain::read(node, mistakes)?] };
    Some(items.into_iter().map(|item| item.0).collect::<Vec<_>>().join(","))
}
