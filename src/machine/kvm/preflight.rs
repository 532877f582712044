//! What stands in the way of running a virtual machine on this host.

use std::path::Path;

use super::board::{Board, NATIVE};
use super::definition::Kvm;
use super::qemu::program;
use crate::machine::accel::Accel;
use crate::machine::folder;
use crate::machine::host::Host;
use crate::machine::provider::{Findings, History};

pub(super) fn check(kvm: &Kvm, host: &Host, history: History) -> Findings {
    let (name, mut found) = (&kvm.name, Findings { problems: missing_on_host(NATIVE, kvm), ..Findings::default() });
    match (kvm.accel, Accel::obstacle()) {
        (Accel::Kvm, Some(why)) => {
            found.problems.push(format!("--accel kvm cannot work: {why}. Mend that, or give --accel tcg"))
        }
        (Accel::Auto, why) if kvm.emulated => found.warnings.push(format!(
            "KVM is not usable ({}), so machine {name} falls back to emulation (TCG), which is many times slower",
            why.unwrap_or_else(|| "it did not run the guest before".to_owned())
        )),
        _ => {}
    }
    if let Some((major, minor)) = (kvm.emulated && NATIVE.is_pc).then(version).flatten().filter(|it| *it < (7, 2)) {
        found.warnings.push(format!(
            "QEMU {major}.{minor} cannot emulate x86-64-v3, which RHEL 10 and its kin need: if machine {name} does not \
             boot, use KVM, or QEMU 7.2 or later"
        ));
    }
    for forward in kvm.forwards.iter().filter(|forward| !forward.protocol.is_tcp()) {
        found.warnings.push(format!(
            "machine {name} receives datagrams on port {}, but QEMU lets no answer out: a server that answers needs \
             --set {name}.bridge=NAME",
            forward.guest_port()
        ));
    }
    match kvm.data_bytes(host) {
        None if history.had_data => found.problems.push(folder::missing_data(host, name, "data disk")),
        Some(bytes) if bytes >> 30 > kvm.settings.data_gib.into() => found
            .problems
            .push(format!("the data disk of machine {name} cannot shrink: give --set {name}.data_gib={}", bytes >> 30)),
        _ => {}
    }
    found
}

fn version() -> Option<(u32, u32)> {
    let said = crate::process::Command::new(program(NATIVE)?).arg("--version").run().ok()?;
    let mut numbers = said.split_once("version ")?.1.split('.').map(str::parse);
    numbers.next()?.ok().zip(numbers.next()?.ok())
}

/// What this host lacks to run the machine, each with its remedy.
fn missing_on_host(board: &Board, kvm: &Kvm) -> Vec<String> {
    let (name, mut problems) = (&kvm.name, Vec::new());
    if program(board).is_none() {
        let Board { program, package, .. } = board;
        problems.push(format!(
            "machine {name} needs QEMU, but {program} is not on PATH: install the package {package} (qemu-kvm on Red Hat)"
        ));
    }
    if board.needs_uefi(&kvm.spec) && board.uefi().is_none() {
        let ((code, _), (debian, red_hat)) = (board.firmware[0], board.firmware_packages);
        problems.push(format!(
            "machine {name} needs UEFI firmware such as {code}: install the package {debian} ({red_hat} on Red Hat)"
        ));
    }
    if let Some(bridge) = &kvm.settings.bridge {
        if !Path::new("/sys/class/net").join(bridge).join("bridge").exists() {
            problems.push(format!("machine {name} joins the bridge {bridge}, which this host lacks: create it, or give --set {name}.bridge=NAME"));
        }
        let is_red_hats = program(board).is_some_and(|program| program.ends_with("libexec/qemu-kvm"));
        let file = if is_red_hats { "/etc/qemu-kvm/bridge.conf" } else { "/etc/qemu/bridge.conf" };
        let rules = [file, "/etc/qemu-kvm/bridge.conf"].map(|file| std::fs::read_to_string(file).unwrap_or_default());
        let allows = |rule: &str| match rule.split_whitespace().collect::<Vec<_>>()[..] {
            ["allow", allowed] => allowed == "all" || allowed == bridge,
            ["include", _] => true,
            _ => false,
        };
        if !rules.iter().flat_map(|rules| rules.lines()).any(allows) {
            problems.push(format!("QEMU may not join the bridge {bridge}: add the line `allow {bridge}` to {file}"));
        }
    }
    problems
}
