//! QEMU's command line.
//!
//! QEMU runs in the machine's folder and is given relative names only: a socket's path ends at 108 bytes.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use super::board::Board;
use super::definition::{DATA_DISK, Kvm};
use super::qmp;
use crate::install::DATA_SERIAL;
use crate::link::PORT_PREFIX;
use crate::machine::folder::{self, CONSOLE};
use crate::process;
use crate::product::{DiskFormat, Forward, Settings};
use crate::sha256::Sha256;

pub(super) const QEMU_LOG: &str = "qemu.log";
pub(super) const SEED: &str = "seed.img";
pub(super) const UEFI_VARIABLES: &str = "uefi-vars.fd";
/// The first is for the run that holds the lock; the others are for `status`, `logs` and `shell`.
pub(super) const PORTS: usize = 4;

/// QEMU's user-mode network, through which published ports arrive.
pub(super) const USER_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 15);
pub(super) const USER_GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 2);
pub(super) const USER_MAC: &str = "52:54:00:12:34:56";

pub(super) fn program(board: &Board) -> Option<PathBuf> {
    process::find(board.program).or_else(|| Some("/usr/libexec/qemu-kvm".into()).filter(|path: &PathBuf| path.exists()))
}

pub(super) fn console_device() -> String {
    format!("file,id=console,path={CONSOLE},append=on")
}

pub(super) fn link_socket(port: usize) -> String {
    format!("link{port}.sock")
}

/// Whoever uses a port's socket holds a lock on this file.
pub(super) fn link_lock(port: usize) -> String {
    format!("link{port}.lock")
}

/// Follows from the address, so that two sites on one LAN differ and a machine keeps its own.
pub(super) fn bridge_mac(settings: &Settings) -> String {
    let hash = Sha256::digest(settings.address.as_deref().unwrap_or_default());
    format!("02:{:02x}:{:02x}:{:02x}:{:02x}:{:02x}", hash[0], hash[1], hash[2], hash[3], hash[4])
}

/// The program and its arguments. The only free text among them, the kernel's command line, is a whole argument.
pub(super) fn argv(board: &Board, kvm: &Kvm) -> Vec<String> {
    let (spec, settings, system) = (&kvm.spec, &kvm.settings, folder::system_name(&kvm.system));
    let mut argv = vec![program(board).map_or(board.program.to_owned(), |path| path.display().to_string())];
    argv.extend(["-nodefaults", "-no-user-config"].map(String::from));
    let mut add = |flag: &str, value: &str| argv.extend([flag.to_owned(), value.to_owned()]);
    add("-name", &kvm.name);
    add("-machine", board.machine);
    add("-accel", if kvm.emulated { "tcg" } else { "kvm" });
    add("-cpu", if kvm.emulated { board.emulated_cpu } else { "host" });
    add("-smp", &settings.cpus.to_string());
    add("-m", &settings.memory_mib.to_string());
    add("-display", "none");
    if board.is_pc && !spec.kernel {
        // Boot loaders that draw a menu stop without one.
        add("-device", "VGA,romfile=vgabios-stdvga.bin");
    }
    add("-chardev", &console_device());
    add("-serial", "chardev:console");
    add("-qmp", &format!("unix:{},server=on,wait=off", qmp::SOCKET));
    add("-device", "virtio-rng-pci");

    if spec.kernel {
        let default = format!("root=/dev/vda rw console={}", board.console);
        add("-kernel", &format!("{system}/kernel"));
        add("-append", spec.cmdline.as_deref().unwrap_or(&default));
    }
    if spec.initrd {
        add("-initrd", &format!("{system}/initrd"));
    }
    if board.needs_uefi(spec) {
        let (code, _) = board.uefi().unwrap_or(board.firmware[0]);
        // RHEL 8 has only this build. With blank variables, it boots what is unsigned too.
        if code.contains(".secboot.") {
            add("-machine", "smm=on");
            add("-global", "driver=cfi.pflash01,property=secure,value=on");
        }
        add("-drive", &format!("if=pflash,format=raw,readonly=on,file={code}"));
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
    // The runner takes over those from an IPv6 address.
    let hostfwd = |it: &Forward| format!(",hostfwd={}:{}-{USER_ADDRESS}:{}", it.protocol.name(), it.host, it.guest);
    let forwards: String = kvm.forwards.iter().map(hostfwd).collect();
    add("-netdev", &format!("user,id=user,restrict=on,ipv6=off{forwards}"));
    add("-device", &format!("virtio-net-pci,netdev=user,mac={USER_MAC},romfile="));
    if let Some(bridge) = &settings.bridge {
        add("-netdev", &format!("bridge,id=lan,br={bridge}"));
        add("-device", &format!("virtio-net-pci,netdev=lan,mac={},romfile=", bridge_mac(settings)));
    }
    argv
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::accel::Accel;
    use crate::machine::kvm::board::{AARCH64, X86_64};
    use crate::net::Port;
    use crate::product::{Firmware, KvmSpec};
    use crate::service::{Backend, ServiceSpec};

    fn machine(spec: &KvmSpec, emulated: bool) -> Kvm {
        Kvm {
            name: "vm".to_owned(),
            system: "1".to_owned(),
            spec: spec.clone(),
            settings: Settings::default(),
            forwards: Settings::default().forwards([Port::tcp(80), Port::udp(53)]),
            accel: Accel::Auto,
            emulated,
            kvm_failed: false,
            manager: Backend::Detached,
            service: ServiceSpec::new("vm", ""),
        }
    }

    #[test]
    fn each_board_gets_its_own_machine_firmware_and_console() {
        let disk = KvmSpec::default();
        let uefi = KvmSpec { firmware: Firmware::Uefi, ..KvmSpec::default() };
        let kernel = KvmSpec { kernel: true, ..KvmSpec::default() };
        let cases = [
            (&X86_64, &disk, false, "q35 -accel kvm -cpu host", true, false, None),
            (&X86_64, &uefi, true, "q35 -accel tcg -cpu max", true, true, None),
            (&X86_64, &kernel, true, "q35 -accel tcg -cpu max", false, false, Some("ttyS0")),
            (&AARCH64, &disk, false, "virt,gic-version=max -accel kvm -cpu host", false, true, None),
            (&AARCH64, &uefi, true, "virt,gic-version=max -accel tcg -cpu max,pauth-impdef=on", false, true, None),
            (&AARCH64, &kernel, false, "virt,gic-version=max -accel kvm -cpu host", false, false, Some("ttyAMA0")),
        ];
        for (board, spec, emulated, computer, vga, flash, console) in cases {
            let argv = argv(board, &machine(spec, emulated));
            let line = argv.join(" ");
            assert!(argv[0].ends_with(board.program) || argv[0].ends_with("qemu-kvm"), "{line}");
            assert!(line.contains(&format!(" -machine {computer} -smp 2 -m 1024 ")), "{line}");
            assert_eq!(line.contains("-device VGA"), vga, "{line}");
            let code = board.firmware.iter().any(|(code, _)| line.contains(&format!("readonly=on,file={code} ")));
            let variables = line.contains("if=pflash,format=raw,file=system-1/uefi-vars.fd ");
            assert_eq!((code, variables), (flash, flash), "{line}");
            let cmdline = argv.iter().skip_while(|word| *word != "-append").nth(1).cloned();
            assert_eq!(cmdline, console.map(|console| format!("root=/dev/vda rw console={console}")));
            for on_both in [
                "-serial chardev:console",
                "virtio-blk-pci,drive=knarr-system,serial=knarr-system,bootindex=1",
                "virtio-blk-pci,drive=knarr-data,serial=knarr-data",
                "virtserialport,chardev=link0,name=knarr.link.0",
                "user,id=user,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:80-10.0.2.15:80",
                ",hostfwd=udp:127.0.0.1:53-10.0.2.15:53 ",
            ] {
                assert!(line.contains(on_both), "{on_both} is not in {line}");
            }
        }
    }
}
