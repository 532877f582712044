//! Whether the host has folders that can be written, and the memory for a change.

use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::hardening::is_noexec;
use super::host::memory_mib;
use crate::fsx::nearest;
use crate::runtime::App;
use crate::site::handle::Site;
use crate::site::plan::{Plan, Resolved};
use crate::system;

pub(super) fn check(site: &Site, wanted: &Resolved, plan: &mut Plan) {
    plan.problems.extend(folder_problems(site, wanted));
    plan.problems.extend(memory_problems(site, wanted));
}

fn folder_problems(site: &Site, wanted: &Resolved) -> Vec<String> {
    let layout = site.layout();
    let control = layout.control_program(site.product());
    let mut written = vec![site.host.folder()];
    let mut executed: Vec<PathBuf> =
        site.host.stub.iter().filter_map(|_| control.parent().map(Path::to_owned)).collect();
    for name in wanted.host_apps().map(App::name) {
        let own = [layout.config_dir(name), layout.data_dir(name), layout.log_dir(name)];
        written.extend(own.map(|own| own.with_file_name("")));
        executed.push(layout.software_dir(name));
    }

    let mut problems = Vec::new();
    for folder in written.iter().chain(&executed).map(|path| nearest(path)) {
        if !folder.is_dir() {
            problems.push(format!("{} is in the way of a folder: move it away", folder.display()));
        } else if let Err(error) = rustix::fs::access(folder, Access::WRITE_OK) {
            problems.push(format!(
                "{} cannot be written ({error}): run as its owner, or choose a folder with --root",
                folder.display()
            ));
        }
    }
    for folder in executed.iter().map(|path| nearest(path)).filter(|folder| is_noexec(folder)) {
        problems.push(format!(
            "{} is mounted noexec, but programs go there: {}",
            folder.display(),
            noexec_remedy(site)
        ));
    }
    problems
}

/// Where the programs can go instead.
fn noexec_remedy(site: &Site) -> String {
    let folder = ["/opt", "/usr/local", "/srv"].map(Path::new).into_iter().find(|it| it.is_dir() && !is_noexec(it));
    match folder.map(|folder| folder.join(format!("{}-site", site.product()))) {
        None => "have it mounted without noexec".to_owned(),
        Some(root) if system::is_root() => format!("give --root {}", root.display()),
        Some(root) => {
            let (root, user) = (root.display(), rustix::process::geteuid().as_raw());
            format!("install as root, or have root run `install -d -o {user} {root}` and give --root {root}")
        }
    }
}

fn memory_problems(site: &Site, wanted: &Resolved) -> Vec<String> {
    let mut problems = Vec::new();
    let required = wanted.desired.product.requires.memory_mib;
    if let Some(total) = memory_mib("MemTotal:").filter(|total| *total < required) {
        problems.push(format!("this host has {total} MiB of memory, but {required} MiB is required: add memory"));
    }
    let needed: u64 = wanted.machines.iter().map(|(machine, _)| u64::from(machine.info().memory_mib)).sum();
    let running = site
        .state()
        .machines
        .values()
        .filter(|machine| machine.info().memory_mib > 0 && machine.is_running(&site.host).unwrap_or(false));
    let held: u64 = running.map(|machine| u64::from(machine.info().memory_mib)).sum();
    if let Some((free, first)) = memory_mib("MemAvailable:")
        .map(|free| free + held)
        .filter(|free| *free < needed)
        .zip(wanted.machines.iter().find(|(machine, _)| machine.info().memory_mib > 0))
    {
        problems.push(format!(
                "the machines need {needed} MiB of memory, but {free} MiB is available: free some, or give --set {}.memory_mib=MIB",
                first.0.name()
            ));
    }
    problems
}
