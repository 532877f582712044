//! Disk images, as `qemu-img`, `sfdisk` and `mke2fs` make them.

use knarr::archive::Archive;

use super::{finds, project, shell};
use crate::support::Project;

fn with_disk(script: &str) -> Project {
    let project = project(r#"machines: {"vm": Kvm(disk: "image")}"#, r#"[BootOS(backend: Kvm, os: "vm")]"#);
    shell(&project, script);
    project
}

#[test]
fn an_image_must_be_whole_in_itself() {
    for (script, expected) in [
        ("qemu-img create -f qcow2 -F raw -b disk image", "image => backing file"),
        ("qemu-img create -f qcow2 -o data_file=data image 1M", "image => external data file"),
        ("qemu-img convert -O qcow2 disk image; truncate -s 300K image", "image => cut short"),
        ("qemu-img create -f vmdk image 1M", "image => qemu-img convert"),
        ("gzip </bin/sh >image", "image => decompress"),
        ("touch image", "image => too small"),
        ("mkdir image", "image => not a plain file"),
        ("qemu-img create -f qcow2 image 1M", "?image => no boot code"),
    ] {
        finds(&with_disk(script), &[expected]);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn format_and_firmware_are_read_from_the_disk() {
    let boot_code = "dd if=disk of=raw bs=440 count=1 conv=notrunc";
    let bios_boot = "size=1M,type=21686148-6449-6E6F-744E-656564454649";
    for (table, code, format, firmware) in [
        ("label: dos\n,,L".to_owned(), boot_code, "Raw", "Bios"),
        ("label: dos\n,,U".to_owned(), "", "Qcow2", "Uefi"),
        ("label: gpt\n,,U".to_owned(), boot_code, "Raw", "Uefi"),
        (format!("label: gpt\n{bios_boot}\ntype=U"), boot_code, "Qcow2", "Bios"),
    ] {
        let convert = format!("qemu-img convert -O {} raw image", format.to_lowercase());
        let project =
            with_disk(&format!("truncate -s 4M raw; echo '{table}' | sfdisk --no-tell-kernel raw\n{code}\n{convert}"));
        let product = Archive::open(&project.build()).unwrap().pluck("product.json").unwrap();
        let machine = &serde_json::from_slice::<serde_json::Value>(&product).unwrap()["machines"]["vm"]["Kvm"];
        assert!(machine["format"] == format && machine["firmware"] == firmware, "{table}: {machine}");
    }
}

#[test]
fn the_packages_of_an_image_are_read_from_its_file_system() {
    let project = with_disk("truncate -s 8M raw; printf 'label: gpt\n,1M,U\n,4M,L\n' | sfdisk --no-tell-kernel raw");
    let status = "Package: curl\nStatus: install ok installed\nVersion: 1\nArchitecture: all\n";
    project.write("tree/var/lib/dpkg/status", status);
    project.flow(r##"[BootOS(backend: Kvm, os: "vm"), Seed(config: "#cloud-config\npackages: [curl, wget]")]"##);
    shell(&project, "mke2fs -t ext4 -E offset=2097152 -d tree raw 4M");
    for form in [
        "raw",
        "qcow2",
        "qcow2 -c",
        "qcow2 -c -o compression_type=zstd",
        "qcow2 -o extended_l2=on",
        "qcow2 -o compat=0.10,cluster_size=512",
    ] {
        shell(&project, &format!("qemu-img convert -O {form} raw image"));
        finds(&project, &["wget => neither carried nor in the image"]);
    }
    project.write("tree/var/lib/dpkg/status", status.replace("curl", "dpkg").replace("ture: all", "ture: s390x"));
    shell(&project, "mke2fs -F -t ext4 -d tree image 4M");
    project.check().exits(2).says("the disk's system is for s390x");
}

#[test]
fn a_system_without_cloud_init_is_pointed_out() {
    let warned = ["?image => no cloud-init package"];
    for (other, expected) in [("curl", &warned[..]), ("cloud-init", &[]), ("cloud-init-base", &[])] {
        let installed =
            |name| format!("Package: {name}\nStatus: install ok installed\nVersion: 1\nArchitecture: all\n");
        let project = with_disk("cp disk image; truncate -s 8M image; echo 2048,4M,L | sfdisk --no-tell-kernel image");
        project.write("tree/var/lib/dpkg/status", ["dpkg", other].map(installed).join("\n"));
        shell(&project, "mke2fs -F -t ext4 -E offset=1048576 -d tree image 4M");
        finds(&project, expected);
    }
}
