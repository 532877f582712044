//! The OVF descriptor of an appliance, by DMTF's DSP0243.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::system;
use crate::escape::xml::escape;
use crate::product::{Firmware, Product, Settings, template};

const VMDK: &str = "http://www.vmware.com/interfaces/specifications/vmdk.html#streamOptimized";

pub struct Descriptor<'a> {
    pub product: &'a Product,
    pub machine: &'a str,
    pub settings: &'a Settings,
    pub firmware: Firmware,
    /// What was answered at export.
    pub presets: &'a BTreeMap<String, String>,
    pub capacities: Vec<u64>,
}

/// A piece of hardware. The schema wants its fields in alphabetical order.
fn item(id: usize, name: &str, kind: &str, more: &[(&str, &str)]) -> String {
    let id = id.to_string();
    let fields = BTreeMap::from_iter(
        [("InstanceID", &*id), ("ElementName", name), ("ResourceType", kind)].iter().chain(more).copied(),
    );
    let fields = String::from_iter(
        fields.iter().map(|(field, value)| format!("\n        <rasd:{field}>{value}</rasd:{field}>")),
    );
    format!("\n      <Item>{fields}\n      </Item>")
}

impl Descriptor<'_> {
    /// `files` are the names and the sizes of the disks' files.
    pub fn write(&self, files: &[(String, u64)]) -> Result<String> {
        let (cpus, memory) = (self.settings.cpus.to_string(), self.settings.memory_mib.to_string());
        let mut items = [
            item(1, "Processors", "3", &[("AllocationUnits", "hertz * 10^6"), ("VirtualQuantity", &cpus)]),
            item(2, "Memory", "4", &[("AllocationUnits", "byte * 2^20"), ("VirtualQuantity", &memory)]),
            item(3, "SCSI controller", "6", &[("Address", "0"), ("ResourceSubType", "VirtualSCSI")]),
            item(4, "IDE controller", "5", &[("Address", "0")]),
            item(5, "CD drive", "15", &[("AddressOnParent", "0"), ("AutomaticAllocation", "false"), ("Parent", "4")]),
            item(
                6,
                "Network card",
                "10",
                &[("AutomaticAllocation", "true"), ("Connection", "VM Network"), ("ResourceSubType", "VmxNet3")],
            ),
        ]
        .concat();
        let (mut references, mut disks) = (String::new(), String::new());
        for (number, ((file, size), capacity)) in files.iter().zip(&self.capacities).enumerate() {
            references +=
                &format!("\n    <File ovf:id=\"file{number}\" ovf:href=\"{}\" ovf:size=\"{size}\"/>", escape(file)?);
            disks += &format!(
                "\n    <Disk ovf:diskId=\"disk{number}\" ovf:fileRef=\"file{number}\" ovf:capacity=\"{capacity}\" ovf:capacityAllocationUnits=\"byte\" ovf:format=\"{VMDK}\"/>"
            );
            let (place, disk) = (number.to_string(), format!("ovf:/disk/disk{number}"));
            items += &item(
                7 + number,
                &format!("Disk {}", number + 1),
                "17",
                &[("AddressOnParent", &place), ("HostResource", &disk), ("Parent", "3")],
            );
        }
        let pieces = BTreeMap::from([
            ("name", escape(&self.product.name)?),
            ("version", escape(&self.product.version.to_string())?),
            ("firmware", if self.firmware == Firmware::Uefi { "efi" } else { "bios" }.to_owned()),
            ("files", references),
            ("disks", disks),
            ("items", items),
            ("properties", self.properties()?),
        ]);
        template::expand(include_str!("descriptor.xml"), |name| {
            pieces.get(name).cloned().context("the descriptor has no such piece")
        })
    }

    fn properties(&self) -> Result<String> {
        let asked = self.product.values.iter().filter(|(_, spec)| spec.certificate.is_none());
        let values = asked.map(|(name, spec)| {
            let otherwise = match (&spec.default, spec.generate) {
                (_, true) => "Leave it empty to have one generated.".to_owned(),
                (Some(default), _) if !spec.secret => format!("Leave it empty for {default:?}."),
                _ => String::new(),
            };
            (name.clone(), format!("{} ({}). {otherwise}", spec.help, spec.describe()), spec.secret)
        });
        let own =
            system::SETTINGS.iter().map(|it| (format!("{}.{}", self.machine, it.key), it.help.to_owned(), it.secret));
        let property = |(name, help, secret): (String, String, bool)| {
            let (value, help) = (escape(self.presets.get(&name).map_or("", String::as_str))?, escape(help.trim())?);
            Ok(format!(
                "\n      <Property ovf:key=\"{name}\" ovf:type=\"string\" ovf:userConfigurable=\"true\" ovf:password=\"{secret}\" ovf:value=\"{value}\">\
                 \n        <Label>{name}</Label>\n        <Description>{help}</Description>\n      </Property>"
            ))
        };
        values.chain(own).map(property).collect()
    }
}
