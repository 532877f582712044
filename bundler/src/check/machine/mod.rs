//! What all machines have. Each kind has a file of its own for the rest.

mod checked;
mod kvm;
mod oci;
mod redfish;
mod terraform;

use std::collections::BTreeMap;

use knarr::internal::product::{MachineSpec, SettingTable, Settings, SshSpec, check_name};

use crate::check::checker::Checker;
use crate::check::document::Location;
use crate::check::packages;
use crate::manifest::{Machine, MachineKind};
pub use checked::Checked;

pub fn check(checker: &Checker, name: &str, machine: &Machine) -> Checked {
    let location = checker.entry("machines", name);
    checker.root.get("machines").key(name).ok(check_name(name));
    let mut checked = match &machine.kind {
        MachineKind::Redfish { iso } => redfish::check(checker, name, &location, iso.as_deref(), &machine.settings),
        MachineKind::Kvm(image) => kvm::check(checker, name, &location, image, &machine.settings),
        MachineKind::Oci(image) => oci::check(checker, &location, image.as_deref(), &machine.settings),
        MachineKind::Terraform(written) => terraform::check(checker, name, &location, written, &machine.settings),
        MachineKind::Ssh => {
            let rule = format!(
                "only the site knows this; remove it, and have the operator give --set-file {name}.sudo_password=FILE"
            );
            location.key("sudo_password").require(!location.has("sudo_password"), rule);
            Checked::of(MachineSpec::Ssh(SshSpec { settings: machine.settings.clone() }))
        }
    };
    apply(checked.spec.keys(), &mut Settings::default(), &machine.settings, &location);
    checked.packages = packages::load(checker, &location, machine.packages.as_deref());
    if let Some(written) = &machine.installed {
        checked.installed = packages::load_installed(checker, &location, written);
    }
    checked
}

/// Sets the settings that are written at `location`, apart from those that only the site can complete.
pub fn apply(keys: SettingTable, settings: &mut Settings, written: &BTreeMap<String, String>, location: &Location) {
    for (key, value) in written {
        if !keys.names().any(|known| known == key) {
            location.key(key).ok(keys.set(settings, key, value));
        } else if !value.contains("${{") {
            location.get(key).ok(keys.set(settings, key, value));
        }
    }
}
