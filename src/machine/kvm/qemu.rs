//! QEMU's command line.
//!
//! QEMU runs in the machine's folder and is given relative names only: a socket's path ends at 108 bytes.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::Kvm;
use crate::install::DATA_SERIAL;
use crate::link::PORT_PREFIX;
pub(super) use crate::machine::CONSOLE;
use crate::process;
use crate::product::{DiskFormat, Firmware, KvmSpec, Settings};

pub(super) const QEMU_LOG: &str = "qemu.log";
pub(super) const MONITOR: &str = "qmp.sock";
pub(super) const DATA_DISK: &str = "data.raw";
pub(super) const SEED: &str = "seed.img";
pub(super) const UEFI_VARIABLES: &str = "uefi-vars.fd";
/// The first is for the run that holds the lock; the others are for `status`, `logs` and `shell`.
pub(super) const PORTS: usize = 4;

/// QEMU's user-mode network, through which published ports arrive.
pub(super) const USER_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 15);
pub(super) const USER_GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 2);
pub(super) const USER_MAC: &str = "52:54:00:12:34:56";

const ARM: bool = cfg!(target_arch = "aarch64");
const PROGRAM: &str = if ARM { "qemu-system-aarch64" } else { "qemu-system-x86_64" };

/// UEFI code and its blank variables, where the distributions put them.
const UEFI: &[(&str, &str)] = if ARM {
    &[
        ("/usr/share/AAVMF/AAVMF_CODE.fd", "/usr/share/AAVMF/AAVMF_VARS.fd"),
        ("/usr/share/edk2/aarch64/QEMU_EFI-pflash.raw", "/usr/share/edk2/aarch64/vars-template-pflash.raw"),
    ]
} else {
    &[
        ("/usr/share/OVMF/OVMF_CODE_4M.fd", "/usr/share/OVMF/OVMF_VARS_4M.fd"),
        ("/usr/share/OVMF/OVMF_CODE.fd", "/usr/share/OVMF/OVMF_VARS.fd"),
        ("/usr/share/edk2/ovmf/OVMF_CODE.fd", "/usr/share/edk2/ovmf/OVMF_VARS.fd"),
        ("/usr/share/edk2/x64/OVMF_CODE.4m.fd", "/usr/share/edk2/x64/OVMF_VARS.4m.fd"),
        ("/usr/share/qemu/ovmf-x86_64-4m-code.bin", "/usr/share/qemu/ovmf-x86_64-4m-vars.bin"),
    ]
};

fn program() -> Option<PathBuf> {
    process::find(PROGRAM).or_else(|| Some("/usr/libexec/qemu-kvm".into()).filter(|path: &PathBuf| path.exists()))
}

pub(super) fn uefi() -> Option<(&'static str, &'static str)> {
    UEFI.iter().copied().find(|(code, variables)| Path::new(code).exists() && Path::new(variables).exists())
}

/// An ARM machine has no BIOS.
pub(super) fn needs_uefi(spec: &KvmSpec) -> bool {
    !spec.kernel && (ARM || spec.firmware == Firmware::Uefi)
}

pub(super) fn system_folder(system: &str) -> String {
    format!("system-{system}")
}

pub(super) fn link_socket(port: usize) -> String {
    format!("link{port}.sock")
}

/// Follows from the address, so that two sites on one LAN differ and a machine keeps its own.
pub(super) fn bridge_mac(settings: &Settings) -> String {
    let hash = Sha256::digest(settings.address.as_deref().unwrap_or_default());
    format!("02:{:02x}:{:02x}:{:02x}:{:02x}:{:02x}", hash[0], hash[1], hash[2], hash[3], hash[4])
}

/// What this host lacks to run the machine, each with its remedy.
pub(super) fn problems(kvm: &Kvm) -> Vec<String> {
    let (name, mut problems) = (&kvm.name, Vec::new());
    if program().is_none() {
        let package = if ARM { "qemu-system-arm" } else { "qemu-system-x86" };
        problems.push(format!("machine {name} needs QEMU, but {PROGRAM} is not on PATH: install the package {package} (qemu-kvm on Red Hat)"));
    }
    if needs_uefi(&kvm.spec) && uefi().is_none() {
        let package = if ARM { "qemu-efi-aarch64 (edk2-aarch64" } else { "ovmf (edk2-ovmf" };
        problems.push(format!(
            "machine {name} needs UEFI firmware such as {}: install the package {package} on Red Hat)",
            UEFI[0].0
        ));
    }
    if let Some(bridge) = &kvm.settings.bridge {
        if !Path::new("/sys/class/net").join(bridge).join("bridge").exists() {
            problems.push(format!("machine {name} joins the bridge {bridge}, which this host lacks: create it, or give --set {name}.bridge=NAME"));
        }
        let rules = ["/etc/qemu/bridge.conf", "/etc/qemu-kvm/bridge.conf"]
            .map(|file| std::fs::read_to_string(file).unwrap_or_default());
        let allows = |rule: &str| match rule.split_whitespace().collect::<Vec<_>>()[..] {
            ["allow", allowed] => allowed == "all" || allowed == bridge,
            ["include", _] => true,
            _ => false,
        };
        if !rules.iter().flat_map(|rules| rules.lines()).any(allows) {
            problems.push(format!(
                "QEMU may not join the bridge {bridge}: add the line `allow {bridge}` to /etc/qemu/bridge.conf"
            ));
        }
    }
    problems
}

/// The program and its arguments. The only free text among them, the kernel's command line, is a whole argument.
pub(super) fn argv(kvm: &Kvm) -> Vec<String> {
    let (spec, settings, system) = (&kvm.spec, &kvm.settings, system_folder(&kvm.system));
    let mut argv = vec![program().map_or(PROGRAM.to_owned(), |path| path.display().to_string())];
    argv.extend(["-nodefaults", "-no-user-config"].map(String::from));
    let mut add = |flag: &str, value: &str| argv.extend([flag.to_owned(), value.to_owned()]);
    add("-name", &kvm.name);
    add("-machine", if ARM { "virt,gic-version=max" } else { "q35" });
    add("-accel", if kvm.emulated { "tcg" } else { "kvm" });
    add("-cpu", if kvm.emulated { "max" } else { "host" });
    add("-smp", &settings.cpus.to_string());
    add("-m", &settings.memory_mib.to_string());
    add("-display", "none");
    if !ARM && !spec.kernel {
        // Boot loaders that draw a menu stop without one.
        add("-device", "VGA,romfile=vgabios-stdvga.bin");
    }
    add("-chardev", &format!("file,id=console,path={CONSOLE},append=on"));
    add("-serial", "chardev:console");
    add("-qmp", &format!("unix:{MONITOR},server=on,wait=off"));
    add("-device", "virtio-rng-pci");

    if spec.kernel {
        let default = if ARM { "root=/dev/vda rw console=ttyAMA0" } else { "root=/dev/vda rw console=ttyS0" };
        add("-kernel", &format!("{system}/kernel"));
        add("-append", spec.cmdline.as_deref().unwrap_or(default));
    }
    if spec.initrd {
        add("-initrd", &format!("{system}/initrd"));
    }
    if needs_uefi(spec) {
        add("-drive", &format!("if=pflash,format=raw,readonly=on,file={}", uefi().unwrap_or(UEFI[0]).0));
        add("-drive", &format!("if=pflash,format=raw,file={system}/{UEFI_VARIABLES}"));
    }
    let format = if spec.format == DiskFormat::Qcow2 { "qcow2" } else { "raw" };
    for (serial, drive, device) in [
        ("knarr-system", format!("file={system}/disk,format={format},discard=unmap"), ",bootindex=1"),
        (DATA_SERIAL, format!("file={DATA_DISK},format=raw,discard=unmap"), ""),
        // A cloud kernel has no driver for a CD.
        ("knarr-seed", format!("file={system}/{SEED},format=raw,readonly=on"), ""),
    ] {
        add("-drive", &format!("if=none,id={serial},{drive}"));
        add("-device", &format!("virtio-blk-pci,drive={serial},serial={serial}{device}"));
    }

    add("-device", &format!("virtio-serial-pci,max_ports={}", PORTS + 1));
    for port in 0..PORTS {
        add("-chardev", &format!("socket,id=link{port},path={},server=on,wait=off", link_socket(port)));
        add("-device", &format!("virtserialport,chardev=link{port},name={PORT_PREFIX}{port}"));
    }
    let forwards: String = kvm
        .forwards
        .iter()
        .map(|forward| format!(",hostfwd=tcp:{}-{USER_ADDRESS}:{}", forward.host, forward.guest))
        .collect();
    add("-netdev", &format!("user,id=user,restrict=on,ipv6=off{forwards}"));
    add("-device", &format!("virtio-net-pci,netdev=user,mac={USER_MAC},romfile="));
    if let Some(bridge) = &settings.bridge {
        add("-netdev", &format!("bridge,id=lan,br={bridge}"));
        add("-device", &format!("virtio-net-pci,netdev=lan,mac={},romfile=", bridge_mac(settings)));
    }
    argv
}
