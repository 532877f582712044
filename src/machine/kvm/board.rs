//! What differs between QEMU's computers for each processor. A guest has its host's.

use std::path::Path;

use crate::product::{Firmware, KvmSpec};

pub(super) struct Board {
    pub program: &'static str,
    /// Debian's package of the program.
    pub package: &'static str,
    pub machine: &'static str,
    pub emulated_cpu: &'static str,
    /// The guest kernel's name for the serial port.
    pub console: &'static str,
    /// Whether it is a PC, with a BIOS and VGA.
    pub is_pc: bool,
    /// UEFI code and its blank variables, where the distributions put them.
    pub firmware: &'static [(&'static str, &'static str)],
    /// Debian's and Red Hat's.
    pub firmware_packages: (&'static str, &'static str),
}

pub(super) const X86_64: Board = Board {
    program: "qemu-system-x86_64",
    package: "qemu-system-x86",
    machine: "q35",
    emulated_cpu: "max",
    console: "ttyS0",
    is_pc: true,
    firmware: &[
        ("/usr/share/OVMF/OVMF_CODE_4M.fd", "/usr/share/OVMF/OVMF_VARS_4M.fd"),
        ("/usr/share/OVMF/OVMF_CODE.fd", "/usr/share/OVMF/OVMF_VARS.fd"),
        ("/usr/share/edk2/ovmf/OVMF_CODE.fd", "/usr/share/edk2/ovmf/OVMF_VARS.fd"),
        ("/usr/share/edk2/ovmf/OVMF_CODE.secboot.fd", "/usr/share/edk2/ovmf/OVMF_VARS.fd"),
        ("/usr/share/OVMF/OVMF_CODE.secboot.fd", "/usr/share/OVMF/OVMF_VARS.fd"),
        ("/usr/share/edk2/x64/OVMF_CODE.4m.fd", "/usr/share/edk2/x64/OVMF_VARS.4m.fd"),
        ("/usr/share/qemu/ovmf-x86_64-4m-code.bin", "/usr/share/qemu/ovmf-x86_64-4m-vars.bin"),
    ],
    firmware_packages: ("ovmf", "edk2-ovmf"),
};

pub(super) const AARCH64: Board = Board {
    program: "qemu-system-aarch64",
    package: "qemu-system-arm",
    // The default interrupt controller takes only 8 CPUs, and many hosts cannot give it to a guest.
    machine: "virt,gic-version=max",
    // Older QEMUs default to a cipher for pointer authentication that is slow to emulate.
    emulated_cpu: "max,pauth-impdef=on",
    console: "ttyAMA0",
    is_pc: false,
    // Only images that are padded to the flash's 64 MiB will do.
    firmware: &[
        ("/usr/share/AAVMF/AAVMF_CODE.fd", "/usr/share/AAVMF/AAVMF_VARS.fd"),
        ("/usr/share/edk2/aarch64/QEMU_EFI-pflash.raw", "/usr/share/edk2/aarch64/vars-template-pflash.raw"),
        ("/usr/share/qemu/aavmf-aarch64-code.bin", "/usr/share/qemu/aavmf-aarch64-vars.bin"),
    ],
    firmware_packages: ("qemu-efi-aarch64", "edk2-aarch64"),
};

pub(super) const NATIVE: &Board = if cfg!(target_arch = "aarch64") { &AARCH64 } else { &X86_64 };

impl Board {
    pub fn needs_uefi(&self, spec: &KvmSpec) -> bool {
        !spec.kernel && (!self.is_pc || spec.firmware == Firmware::Uefi)
    }

    /// The firmware that this host has.
    pub fn uefi(&self) -> Option<(&'static str, &'static str)> {
        self.firmware
            .iter()
            .copied()
            .find(|(code, variables)| Path::new(code).exists() && Path::new(variables).exists())
    }
}
