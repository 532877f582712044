//! A `Kvm` machine and its disk.

use std::collections::BTreeMap;

use knarr::internal::product::{KvmSpec, MachineSpec, part};
use knarr::product::Firmware;

use super::checked::Checked;
use crate::check::checker::Checker;
use crate::check::document::Location;
use crate::check::packages;
use crate::disk::Disk;
use crate::manifest::Kvm;
use crate::project::Source;
use crate::stub::Arch;

pub fn check(
    checker: &Checker,
    name: &str,
    location: &Location,
    kvm: &Kvm,
    settings: &BTreeMap<String, String>,
) -> Checked {
    let mut files = BTreeMap::new();
    for (field, written) in [("disk", &kvm.disk), ("kernel", &kvm.kernel), ("initrd", &kvm.initrd)] {
        let path = written.as_ref().and_then(|written| checker.file(&location.get(field), written));
        files.extend(path.map(|path| (field.to_owned(), path)));
    }
    for (field, given) in [("initrd", &kvm.initrd), ("cmdline", &kvm.cmdline)] {
        let rule = format!("`{field}` is for booting a kernel directly; add `kernel`, or remove it");
        location.key(field).require(given.is_none() || location.has("kernel"), rule);
    }
    if kvm.kernel.is_some() && !location.has("cmdline") {
        location.key("kernel").warn("a kernel is told its root by `cmdline`; add one, such as \"root=/dev/vda1\"");
    }
    let mut spec = KvmSpec::default();
    (spec.kernel, spec.initrd) = (kvm.kernel.is_some(), kvm.initrd.is_some());
    (spec.cmdline, spec.settings) = (kvm.cmdline.clone(), settings.clone());

    let at_disk = location.get("disk");
    let mut installed = None;
    if let Some(disk) = files.get("disk").and_then(|path| at_disk.ok(Disk::open(path))) {
        spec.format = disk.format();
        let found = at_disk.ok(disk.firmware());
        if found == Some(None) && !spec.kernel && kvm.firmware.is_none() {
            at_disk.warn("the disk has no boot code and no EFI partition; if it cannot boot itself, add `kernel`");
        }
        let found = if checker.arch == Arch::Aarch64 { Some(Firmware::Uefi) } else { found.flatten() };
        spec.firmware = kvm.firmware.or(found.filter(|_| !spec.kernel)).unwrap_or_default();
        installed = disk.read_file(packages::DPKG_STATUS).and_then(|status| packages::installed(&status).ok());
    }
    let package = |name: &str| installed.iter().flatten().find(|it| it.name == name);
    // Newer releases keep cloud-init's programs in `cloud-init-base`.
    if package("dpkg").is_some() && package("cloud-init").or(package("cloud-init-base")).is_none() {
        at_disk.warn(
            "the disk's system has no cloud-init package, and without cloud-init the machine never reports in; take \
             an image that has it, such as Debian's `genericcloud` rather than `nocloud`",
        );
    }
    if let Some(foreign) = package("dpkg").filter(|dpkg| !packages::fits(dpkg, checker.arch)) {
        let (found, arch) = (&foreign.arch, checker.arch.name());
        at_disk.error(format!("the disk's system is for {found}; take an image for {arch}, as the installer is"));
    }
    Checked {
        parts: vec![(part::machine(name), Source::Files(files))],
        installed,
        ..Checked::of(MachineSpec::Kvm(spec))
    }
}
