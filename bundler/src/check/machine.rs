//! A machine and its image.

use std::collections::{BTreeMap, BTreeSet};

use knarr::internal::product::{Keys, KvmSpec, MachineSpec, OciSpec, Settings, check_name, part};
use knarr::product::Firmware;

use super::packages::{self, Carried, Package};
use super::{Checker, Place};
use crate::disk::Disk;
use crate::manifest::{Image, Kvm, Machine};
use crate::project::Source;
use crate::stub::Arch;

pub struct Checked {
    pub spec: MachineSpec,
    /// By their names in the installer.
    pub parts: Vec<(String, Source)>,
    /// The keys of the vars that it gives once it is up.
    pub outputs: BTreeSet<String>,
    pub packages: Vec<Carried>,
    /// The image's own packages, where they can be known.
    pub installed: Option<Vec<Package>>,
}

impl Checked {
    pub fn of(spec: MachineSpec) -> Self {
        Self { spec, parts: Vec::new(), outputs: BTreeSet::new(), packages: Vec::new(), installed: None }
    }
}

pub fn check(checker: &Checker, name: &str, machine: &Machine) -> Checked {
    let place = checker.entry("machines", name);
    checker.root.get("machines").key(name).ok(check_name(name));
    let mut checked = match &machine.image {
        Image::Redfish { iso } => super::redfish::check(checker, name, &place, iso.as_deref(), &machine.settings),
        Image::Kvm(image) => kvm(checker, name, &place, image, &machine.settings),
        Image::Oci(image) => {
            image.iter().for_each(|image| _ = checker.find("images", image, &place.get("image")));
            let spec = OciSpec { image: image.clone().unwrap_or_default(), settings: machine.settings.clone() };
            Checked::of(MachineSpec::Oci(spec))
        }
        Image::Terraform(written) => super::terraform::check(checker, name, &place, written, &machine.settings),
    };
    apply(checked.spec.keys(), &mut Settings::default(), &machine.settings, &place);
    checked.packages = packages::load(checker, &place, machine.packages.as_deref());
    if let Some(written) = &machine.installed {
        let place = place.get("installed");
        let read = |path| place.ok(fs_err::read(path).map_err(Into::into).and_then(|text| packages::installed(&text)));
        checked.installed = checker.file(&place, written).and_then(read);
    }
    checked
}

fn kvm(checker: &Checker, name: &str, place: &Place, kvm: &Kvm, settings: &BTreeMap<String, String>) -> Checked {
    let mut files = BTreeMap::new();
    for (field, written) in [("disk", &kvm.disk), ("kernel", &kvm.kernel), ("initrd", &kvm.initrd)] {
        let path = written.as_ref().and_then(|written| checker.file(&place.get(field), written));
        files.extend(path.map(|path| (field.to_owned(), path)));
    }
    for (field, given) in [("initrd", &kvm.initrd), ("cmdline", &kvm.cmdline)] {
        let rule = format!("`{field}` is for booting a kernel directly; add `kernel`, or remove it");
        place.key(field).require(given.is_none() || place.has("kernel"), rule);
    }
    if kvm.kernel.is_some() && !place.has("cmdline") {
        place.key("kernel").warn("a kernel is told its root by `cmdline`; add one, such as \"root=/dev/vda1\"");
    }
    let mut spec = KvmSpec::default();
    (spec.kernel, spec.initrd) = (kvm.kernel.is_some(), kvm.initrd.is_some());
    (spec.cmdline, spec.settings) = (kvm.cmdline.clone(), settings.clone());

    let at_disk = place.get("disk");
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
    if let Some(foreign) = package("dpkg").filter(|dpkg| !dpkg.fits(checker.arch)) {
        let (found, arch) = (&foreign.arch, checker.arch.name());
        at_disk.error(format!("the disk's system is for {found}; take an image for {arch}, as the installer is"));
    }
    Checked {
        parts: vec![(part::machine(name), Source::Files(files))],
        installed,
        ..Checked::of(MachineSpec::Kvm(spec))
    }
}

/// Sets the settings that are written at `place`, apart from those that only the site can complete.
pub fn apply(keys: Keys, settings: &mut Settings, written: &BTreeMap<String, String>, place: &Place) {
    for (key, value) in written {
        if !keys.names().any(|known| known == key) {
            place.key(key).ok(keys.set(settings, key, value));
        } else if !value.contains("${{") {
            place.get(key).ok(keys.set(settings, key, value));
        }
    }
}
