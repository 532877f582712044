//! How this host is hardened, and what Knarr will do about each measure.

use std::path::{Path, PathBuf};

use rustix::fs::StatVfsMountFlags;

use crate::firewall::{self, Passage};
use crate::hardening::{fapolicyd, selinux};
use crate::runtime::Node;
use crate::site::handle::Site;
use crate::site::plan::{Action, Change, Plan, Resolved};
use crate::system;
use crate::{process, site};

pub(super) fn check(site: &Site, wanted: &Resolved, plan: &mut Plan) {
    let is_root = system::is_root();
    check_selinux(is_root, plan);
    check_fapolicyd(is_root, plan);
    if let Err(error) = check_firewalls(wanted, plan) {
        plan.warnings.push(format!("the firewall cannot be asked, so it may keep ports closed: {error:#}"));
    }
    if !is_root && ["firewall-cmd", "ufw"].iter().any(|tool| process::find(tool).is_some()) {
        plan.hardening.push("a firewall is installed: only root can ask it, so Knarr opens no port".to_owned());
    }
    if std::fs::read_to_string("/proc/sys/crypto/fips_enabled").is_ok_and(|flag| flag.trim() == "1") {
        plan.hardening.push(
            "FIPS mode is on: Knarr's new keys are ECDSA P-256, which it accepts; Knarr's own cryptography is not validated"
                .to_owned(),
        );
    }
    let folders = ["/tmp", "/var", "/var/tmp"].map(PathBuf::from).into_iter().chain(std::env::home_dir());
    let software = site.layout().software_dir("");
    let noexec = folders.filter(|folder| is_noexec(folder) && !software.starts_with(folder));
    let noexec = Vec::from_iter(noexec.map(|folder| folder.display().to_string())).join(", ");
    if !noexec.is_empty() {
        plan.hardening.push(format!("no program runs from {noexec} (noexec): Knarr puts none there"));
    }
    if let Some(path) = sudo_path().filter(|_| site.layout().is_system() && site.host.stub.is_some()) {
        let control = site.layout().control_program(site.product());
        if !std::env::split_paths(&path).any(|folder| Some(&*folder) == control.parent()) {
            plan.hardening.push(format!("sudo's secure_path lacks Knarr's folder: type {} in full", control.display()));
        }
    }
}

pub(super) fn is_noexec(folder: &Path) -> bool {
    rustix::fs::statvfs(folder).is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

fn sudo_path() -> Option<String> {
    let rules = std::fs::read_to_string("/etc/sudoers").ok()?;
    let line = rules.lines().rev().find(|line| line.starts_with("Defaults") && line.contains("secure_path"))?;
    Some(line.split_once('=')?.1.trim().trim_matches('"').to_owned())
}

fn check_selinux(is_root: bool, plan: &mut Plan) {
    let Some(mode) = selinux::mode() else { return };
    let mode = if mode == selinux::Mode::Enforcing { "enforcing" } else { "permissive" };
    let deed =
        if is_root { "Knarr labels what it installs, and changes no policy" } else { "your files keep their labels" };
    plan.hardening.push(format!("SELinux is {mode}: {deed}"));
    if is_root && process::find("restorecon").is_none() {
        plan.problems.push("SELinux's labels need the command restorecon: install policycoreutils".to_owned());
    }
}

fn check_fapolicyd(is_root: bool, plan: &mut Plan) {
    let state = if fapolicyd::is_running() { "running" } else { "installed" };
    if is_root && fapolicyd::is_installed() {
        let deed = "Knarr has it trust the programs that it installs by their digests, until it removes them";
        plan.hardening.push(format!("fapolicyd is {state}: {deed}"));
    } else if fapolicyd::is_running() {
        plan.warnings.push(
            match is_root {
                true => {
                    "fapolicyd may refuse the apps, and is too old for Knarr to have them trusted: update it to 1.1"
                }
                false => "fapolicyd may refuse the apps, and only root can have them trusted: install as root",
            }
            .to_owned(),
        );
    }
}

fn check_firewalls(wanted: &Resolved, plan: &mut Plan) -> anyhow::Result<()> {
    let ports = site::firewall::ports(&Node::Host, &wanted.apps, wanted.machines.iter().map(|(machine, _)| machine));
    let may_open = site::firewall::may_open(&wanted.desired.answers);
    // Only an app that runs already shows where it listens.
    let hidden = crate::install::health::loopback_only(&Vec::from_iter(ports.iter().copied()));
    for firewall in firewall::running()? {
        let name = firewall.name();
        for &port in ports.iter().filter(|port| !(plan.action == Action::Repair && hidden.contains(port))) {
            match firewall.passage(port) {
                Passage::Closed(_) if may_open => plan.changes.push(Change::OpenPort { firewall: name, port }),
                passage => plan.warnings.extend(passage.warning(name, port)),
            }
        }
        let mut deed = match may_open {
            true => {
                "Knarr opens the product's closed ports, and closes those again when it removes the product".to_owned()
            }
            false => format!("Knarr opens no port unless you give --set {}=true", firewall::CONSENT),
        };
        if wanted.host_apps().any(|app| app.plan.compose.is_some()) {
            deed += "; the container engine publishes Compose's ports past it";
        }
        plan.hardening.push(format!("{name} is running: {deed}"));
    }
    Ok(())
}
