//! Whether the host has the disk, inodes and memory for a change.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bytesize::ByteSize;
use rustix::fs::{Access, StatVfsMountFlags};

use super::host::{memory_mib, nearest};
use crate::product::part;
use crate::runtime::App;
use crate::site::handle::Site;
use crate::site::plan::{Plan, Resolved};

/// For the journal's reserve, the state, configuration and folders.
const SMALL_CHANGE: (u64, u64) = (2 << 20, 64);

/// What is needed of each file system, by its device.
#[derive(Default)]
struct Needs(BTreeMap<u64, (PathBuf, u64, u64)>);

impl Needs {
    fn add(&mut self, path: &Path, (bytes, inodes): (u64, u64)) {
        let folder = nearest(path);
        let need = self.0.entry(device(folder)).or_insert_with(|| (folder.to_owned(), 0, 0));
        (need.1, need.2) = (need.1 + bytes, need.2 + inodes);
    }

    /// The bytes needed of the file system that holds `folder`.
    fn bytes(&self, folder: &Path) -> u64 {
        self.0.get(&device(folder)).map_or(0, |need| need.1)
    }

    fn problems(&self) -> Result<Vec<String>> {
        let mut problems = Vec::new();
        for &(ref folder, bytes, inodes) in self.0.values() {
            let free = rustix::fs::statvfs(folder)?;
            let (folder, free_bytes) = (folder.display(), free.f_bavail * free.f_frsize);
            if bytes > free_bytes {
                let [needed, free, lacking] = [bytes, free_bytes, bytes - free_bytes].map(ByteSize);
                problems.push(format!(
                    "{folder} has {free} of disk space free, but {needed} is needed: free {lacking} there"
                ));
            }
            // Some file systems count no inodes.
            if free.f_files > 0 && inodes > free.f_favail {
                problems.push(format!(
                    "{folder} has {} inodes free, but {inodes} are needed: delete files there",
                    free.f_favail
                ));
            }
        }
        Ok(problems)
    }
}

fn device(folder: &Path) -> u64 {
    folder.metadata().map_or(0, |meta| meta.dev())
}

pub(super) fn check(site: &Site, wanted: &Resolved, snapshots: &[(u64, u64)], plan: &mut Plan) -> Result<()> {
    let needs = needs(site, wanted, snapshots)?;
    plan.problems.extend(folder_problems(site, wanted)?);
    plan.problems.extend(needs.problems()?);
    plan.problems.extend(memory_problems(site, wanted));
    plan.warnings.extend(growth_warning(site, wanted, &needs)?);
    Ok(())
}

/// What the change is sure to write.
fn needs(site: &Site, wanted: &Resolved, snapshots: &[(u64, u64)]) -> Result<Needs> {
    let (layout, folder) = (site.layout(), site.host.folder());
    let size = |part: &str| {
        anyhow::Ok(wanted.desired.payload.measure(part)?.map_or((0, 0), |part| (part.disk_bytes, part.entries)))
    };
    let stub = site.host.stub.as_ref().map_or(0, |stub| stub.bytes().len() as u64);
    let control = layout.control_program(site.product());
    let mut needs = Needs::default();

    needs.add(&folder, SMALL_CHANGE);
    needs.add(&control, (stub, 1));
    needs.add(
        &layout.data_dir(""),
        (if site.state().latest().is_none() { wanted.desired.product.requires.disk_mib << 20 } else { 0 }, 0),
    );
    if let Some(bytes) = wanted.desired.payload.installer_bytes().filter(|_| site.installer(&wanted.release).is_err()) {
        needs.add(&folder, (bytes, 1));
    }
    for kind in wanted.desired.product.modules.keys() {
        needs.add(&folder, size(&part::module(kind))?);
    }
    let software = |app: &App| {
        let ((bundle, entries), (packages, _)) = (size(&app.plan.part)?, size(&part::app_packages(app.name()))?);
        anyhow::Ok((bundle + packages, entries))
    };
    let is_new =
        |app: &App| site.state().app(&app.node, app.name()).is_none_or(|old| old.plan.release != app.plan.release);
    for (machine, config) in &wanted.machines {
        let new_system = wanted.has_new_system(site.state(), machine);
        if new_system {
            needs.add(&folder, (machine.disk_usage(&site.host, config)?.system_bytes, 16));
        }
        // A lasting machine has disks of its own.
        if !machine.is_owned() {
            continue;
        }
        if new_system {
            needs.add(&folder, (size(&part::machine_packages(machine.name()))?.0, 0));
        }
        for app in wanted.apps.iter().filter(|app| app.node.machine() == Some(machine.name())) {
            if new_system || is_new(app) {
                needs.add(&folder, (software(app)?.0, 0));
            }
        }
    }
    for app in wanted.host_apps().filter(|app| is_new(app)) {
        needs.add(&layout.software_dir(app.name()), software(app)?);
    }
    snapshots.iter().for_each(|size| needs.add(&layout.state_dir(), *size));
    Ok(needs)
}

fn folder_problems(site: &Site, wanted: &Resolved) -> Result<Vec<String>> {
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
    for folder in executed.iter().map(|path| nearest(path)) {
        if rustix::fs::statvfs(folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
            problems.push(format!(
                "{} is mounted noexec, but programs go there: remount it, or choose a folder with --root",
                folder.display()
            ));
        }
    }
    Ok(problems)
}

/// A sparse disk takes space only as it is written to, so a lack of room for all of it is no sure failure.
fn growth_warning(site: &Site, wanted: &Resolved, needs: &Needs) -> Result<Option<String>> {
    let mut growth = Vec::new();
    for (machine, config) in &wanted.machines {
        growth.push((machine, machine.disk_usage(&site.host, config)?.growth_bytes));
    }
    let Some((largest, _)) = growth.iter().max_by_key(|(_, bytes)| bytes) else { return Ok(None) };
    let (home, total) = (site.host.folder(), growth.iter().map(|(_, bytes)| bytes).sum::<u64>());
    let folder = nearest(&home);
    let disk = rustix::fs::statvfs(folder)?;
    let left = (disk.f_bavail * disk.f_frsize).saturating_sub(needs.bytes(folder));
    Ok((total > left).then(|| {
        format!(
            "the machines' data disks can grow by {}, but {} will have only {} free, and a machine halts when \
                 that is used up: free {} there, or give a new disk a smaller --set {}.data_gib=GIB",
            ByteSize(total),
            folder.display(),
            ByteSize(left),
            ByteSize(total - left),
            largest.name()
        )
    }))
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
