//! What all kinds of machine have in common.

use std::path::Path;

use super::config::MachineConfig;
use super::host::Host;
use super::kinds::Machine;
use super::record::prune;
use super::transition::Transition;
use crate::fsx;
use crate::layout::Layout;
use crate::product::MachineSpec;
use crate::service::Backend;
use crate::state::schema::Stored;

fn host(root: &Path) -> Host {
    Host::new(Layout::new(root), "site", None, Default::default())
}

fn resolve(host: &Host, spec: MachineSpec, installed: Option<&Machine>) -> Machine {
    let config = MachineConfig {
        name: "node".to_owned(),
        spec,
        settings: Default::default(),
        secrets: Default::default(),
        cloud_config: Some("#cloud-config\n".to_owned()),
        names: Default::default(),
        ports: vec![crate::net::Port::tcp(80)],
        accel: Default::default(),
        manager: Backend::Detached,
        payload: Default::default(),
    };
    Machine::resolve(host, &config, installed).unwrap()
}

/// Another id would give every installed machine a new system.
#[test]
fn system_ids_are_those_of_the_first_release() {
    for (spec, kind, id) in [
        (MachineSpec::Kvm(Default::default()), "Kvm", "649176b1e33c9cdf"),
        (MachineSpec::Oci(Default::default()), "Oci", "4ece9f83"),
        (MachineSpec::Terraform(Default::default()), "Terraform", "e6ecfce04e9d59db"),
        (MachineSpec::Redfish(Default::default()), "Redfish", "fdb021de0139f8a3"),
    ] {
        let machine = resolve(&host("/srv".as_ref()), spec, None);
        assert_eq!(machine.system_id(), id);
        assert_eq!(serde_json::to_value(machine.to_stored()).unwrap()[kind]["system"], id);
    }
}

#[test]
fn a_guest_that_kvm_did_not_run_stays_emulated() {
    let (host, spec) = (host("/srv".as_ref()), MachineSpec::Kvm(Default::default()));
    let Machine::Kvm(mut old) = resolve(&host, spec.clone(), None) else { panic!("not a VM") };
    assert!(!old.kvm_failed);
    old.kvm_failed = true;
    assert!(
        matches!(resolve(&host, spec, Some(&Machine::Kvm(old))), Machine::Kvm(new) if new.kvm_failed && new.emulated)
    );
}

#[test]
fn the_plan_names_each_kinds_own_parts_and_only_published_ports() {
    let host = host("/srv".as_ref());
    let vm = resolve(&host, MachineSpec::Kvm(Default::default()), None);
    assert_eq!(vm.describe(Transition::NewSystem), "a new system disk; its data disk stays");
    assert!(vm.info().summary().ends_with(", port 80 at 127.0.0.1:80"));

    let container = resolve(&host, MachineSpec::Oci(Default::default()), None);
    assert_eq!(container.describe(Transition::NewSystem), "a new container; its volume stays");
    assert!(container.info().summary().ends_with(", on the host's network"));
    assert_eq!(container.addresses(&host, &[crate::net::Port::tcp(80)]), ["127.0.0.1:80"]);
}

#[test]
fn pruning_keeps_the_system_in_use_and_then_the_data() {
    let root = tempfile::tempdir().unwrap();
    let host = host(root.path());
    let (vm, folder) = (resolve(&host, MachineSpec::Kvm(Default::default()), None), host.machine_folder("node"));
    vm.save_record(&host).unwrap();
    let in_use = format!("system-{}", vm.system_id());
    for path in [&in_use, "system-0a1b", "data.raw"].map(|name| folder.join(name)) {
        fs_err::write(path, "").unwrap();
    }
    fs_err::write(fsx::draft_of(&folder.join("system-2c3d")), "").unwrap();
    let left = || {
        let mut entries = fsx::entries(&folder).unwrap();
        entries.sort();
        entries
    };

    prune(&host, "node", Some(&vm), None).unwrap();
    assert_eq!(left(), ["data.raw", "machine.json", &in_use].map(|name| folder.join(name)));
    prune(&host, "node", None, None).unwrap();
    assert_eq!(left(), ["data.raw", "machine.json"].map(|name| folder.join(name)));
    assert_eq!(Machine::load_records(&host).unwrap(), std::slice::from_ref(&vm));
    vm.purge(&host, None).unwrap();
    assert_eq!(left(), ["data.raw", "machine.json"].map(|name| folder.join(name)));
    vm.purge(&host, crate::data::DiskRecord::in_journal(true).as_ref()).unwrap();
    assert!(!folder.exists());
}

#[test]
fn an_operators_files_in_a_machines_folder_outlast_it() {
    let root = tempfile::tempdir().unwrap();
    let host = host(root.path());
    let (vm, folder) = (resolve(&host, MachineSpec::Kvm(Default::default()), None), host.machine_folder("node"));
    vm.save_record(&host).unwrap();
    let theirs = ["data.raw.bak", "notes", "system-0a1b.bak", "system-before"].map(|name| folder.join(name));
    let ours = ["data.raw", "system-0a1b", "console.log.old", "link0.lock", "qemu.log"].map(|name| folder.join(name));
    theirs.iter().chain(&ours).for_each(|path| fs_err::write(path, "").unwrap());

    prune(&host, "node", Some(&vm), None).unwrap();
    vm.purge(&host, crate::data::DiskRecord::in_journal(true).as_ref()).unwrap();
    assert_eq!(fsx::entries(&folder).unwrap(), theirs);
}
