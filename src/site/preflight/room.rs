//! Whether the host and its machines have the disk space and inodes for a change.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

use anyhow::Result;
use bytesize::ByteSize;

use super::data::SnapshotSize;
use crate::fsx::{self, nearest};
use crate::install::{NewRelease, Op, Room};
use crate::log::writer;
use crate::machine::{Findings, Machine};
use crate::product::part;
use crate::runtime::{self, App, Node};
use crate::site::handle::Site;
use crate::site::plan::{Plan, Resolved};
use crate::site::volumes::located;

/// For the journal's reserve, the state, configuration and folders.
const SMALL_CHANGE: (u64, u64) = (2 << 20, 64);

/// The bytes of each app's new release that are shared with the installed one.
type Shared = BTreeMap<(Option<String>, String), u64>;

pub(super) fn check(site: &mut Site, wanted: &Resolved, snapshots: &[SnapshotSize], plan: &mut Plan) -> Result<()> {
    let room = site.observing(|site| {
        let room = check_room(site, wanted, snapshots, &Shared::new())?;
        if room.problems.is_empty() {
            return Ok(room);
        }
        // Finding what is shared means reading both releases, so it is done only where it can matter.
        let shared = shared_bytes(site, wanted);
        check_room(site, wanted, snapshots, &shared)
    })?;
    plan.add(room);
    Ok(())
}

fn check_room(site: &mut Site, wanted: &Resolved, snapshots: &[SnapshotSize], shared: &Shared) -> Result<Findings> {
    let on = |node: &Node| snapshots.iter().filter(|(at, _)| at == node).map(|(_, size)| *size).collect::<Vec<_>>();
    let (mut needs, mut found) = (needs(site, wanted, shared)?, Findings::default());
    on(&Node::Host).into_iter().for_each(|size| needs.add(&site.layout().state_dir(), size));
    found.warnings.extend(growth_warning(site, wanted, &needs)?);
    for (machine, config) in &wanted.machines {
        let node = Node::Machine(machine.name().to_owned());
        // A snapshot lies in a volume on the host, or makes a sparse disk there grow.
        if let Some(data) = machine.used_data_path(&site.host) {
            let limit = if data.is_dir() { u64::MAX } else { machine.disk_usage(&site.host, config)?.growth_bytes };
            needs.add(&data, (on(&node).iter().map(|(bytes, _)| bytes).sum::<u64>().min(limit), 0));
        }
        let layout = node.layout(site.layout());
        let mut inside: Vec<_> = on(&node).into_iter().map(|size| (layout.state_dir(), size)).collect();
        if !wanted.has_new_system(site.state(), machine) {
            for app in wanted.apps.iter().filter(|app| app.node == node && is_new(site, app)) {
                inside.push((layout.software_dir(app.name()), software(wanted, app, shared)?));
            }
        }
        // In a machine that cannot be asked now, what does not fit fails before any app stops.
        if !inside.is_empty() && site.is_up(&node) {
            let problems: Vec<String> = site.executor(&node).call(Op::Room(inside)).unwrap_or_default();
            found.problems.extend(problems.iter().map(|problem| located(&node, problem)));
        }
    }
    found.problems.extend(needs.problems()?);
    Ok(found)
}

/// What cannot be found out counts as not shared.
fn shared_bytes(site: &mut Site, wanted: &Resolved) -> Shared {
    let (desired, mut shared) = (wanted.desired, Shared::new());
    for app in wanted.apps.iter().filter(|app| runtime::class_of(app).uses_node && !desired.payload.is_probe()) {
        let (node, name) = (&app.node, app.name());
        let keeps_system = |(machine, _): &(Machine, _)| {
            node.machine() != Some(machine.name()) || !wanted.has_new_system(site.state(), machine)
        };
        let Some((old, declared)) = site.state().app(node, name).zip(desired.declared.app(node, name)) else {
            continue;
        };
        if is_new(site, app) && wanted.machines.iter().all(keeps_system) && site.is_up(node) {
            let op = Op::SharedBytes(NewRelease::of(&app.plan, &declared.spec.hooks, Some(&old.plan)));
            shared.insert(key(app), site.executor(node).call_with(op, &[], &desired.payload).unwrap_or_default());
        }
    }
    shared
}

fn key(app: &App) -> (Option<String>, String) {
    (app.node.machine().map(str::to_owned), app.name().to_owned())
}

fn is_new(site: &Site, app: &App) -> bool {
    site.state().app(&app.node, app.name()).is_none_or(|old| old.plan.release != app.plan.release)
}

/// The bytes and inodes of a part once it is unfolded.
fn size(wanted: &Resolved, part: &str) -> Result<(u64, u64)> {
    Ok(wanted.desired.payload.measure(part)?.map_or((0, 0), |part| (part.disk_bytes, part.entries)))
}

fn software(wanted: &Resolved, app: &App, shared: &Shared) -> Result<(u64, u64)> {
    let ((bundle, entries), (packages, _)) =
        (size(wanted, &app.plan.part)?, size(wanted, &part::app_packages(app.name()))?);
    Ok((bundle.saturating_sub(shared.get(&key(app)).copied().unwrap_or(0)) + packages, entries))
}

/// What the change is sure to write on the host, but for snapshots.
fn needs(site: &Site, wanted: &Resolved, shared: &Shared) -> Result<Room> {
    let (layout, folder) = (site.layout(), site.host.folder());
    let size = |part: &str| size(wanted, part);
    let stub = site.host.stub.as_ref().map_or(0, |stub| stub.bytes().len() as u64);
    let control = layout.control_program(site.product());
    let mut needs = Room::default();

    needs.add(&folder, SMALL_CHANGE);
    needs.add(&control, (stub, 1));
    if wanted.release.manager.logs_to_file() {
        needs.add(&writer::program(layout), (stub, 2));
    }
    needs.add(
        &layout.data_dir(""),
        (if site.state().latest().is_none() { wanted.desired.product.requires.disk_mib << 20 } else { 0 }, 0),
    );
    if let Some(bytes) = wanted.desired.payload.installer_bytes().filter(|_| site.installer(&wanted.release).is_err()) {
        let device = nearest(&folder).metadata().ok().map(|it| it.dev());
        let is_there =
            wanted.desired.payload.working_copy().is_some_and(|it| it.metadata().ok().map(|it| it.dev()) == device);
        needs.add(&folder, (if is_there { 0 } else { bytes }, 1));
    }
    for kind in wanted.desired.product.modules.keys() {
        needs.add(&folder, size(&part::module(kind))?);
    }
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
            if new_system || is_new(site, app) {
                needs.add(&folder, (software(wanted, app, shared)?.0, 0));
            }
        }
    }
    for app in wanted.host_apps().filter(|app| is_new(site, app)) {
        needs.add(&layout.software_dir(app.name()), software(wanted, app, shared)?);
    }
    Ok(needs)
}

/// A sparse disk takes space only as it is written to, so a lack of room for all of it is no sure failure.
fn growth_warning(site: &Site, wanted: &Resolved, needs: &Room) -> Result<Option<String>> {
    let mut growth = Vec::new();
    for (machine, config) in &wanted.machines {
        growth.push((machine, machine.disk_usage(&site.host, config)?.growth_bytes));
    }
    let Some((largest, _)) = growth.iter().max_by_key(|(_, bytes)| bytes) else { return Ok(None) };
    let (home, total) = (site.host.folder(), growth.iter().map(|(_, bytes)| bytes).sum::<u64>());
    let folder = nearest(&home);
    let disk = rustix::fs::statvfs(folder)?;
    let left = fsx::free_bytes(&disk).saturating_sub(needs.bytes(folder));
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
