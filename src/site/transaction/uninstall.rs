//! Uninstalling. It only goes forward: an empty marker file makes any later run finish it, even on a full disk.

use anyhow::{Result, ensure};

use super::{cleanup, edits, modules, quiesce, undo};
use crate::data::DiskRecord;
use crate::error::Failed;
use crate::fsx;
use crate::install::Op;
use crate::machine::{Machine, Ownership};
use crate::module::Action;
use crate::runtime::Node;
use crate::site::handle::Site;
use crate::site::release::Interrupted;
use crate::site::state::{Data, State};
use crate::site::volumes::located;
use crate::state::audit;

/// Whether the state or the journal says that anything is the product's, or a machine's record says what to destroy.
pub(crate) fn has_record(site: &Site) -> Result<bool> {
    let is_begun = !matches!(site.interrupted(), None | Some(Interrupted::Cleanup));
    Ok(site.state().latest().is_some()
        || is_begun
        || Machine::load_records(&site.host)?.iter().any(|it| !it.is_owned()))
}

/// Removes the product. Data, logs, identity, accounts and answers go with `purge` alone.
///
/// Gives the links and mounts in the data behind which nothing is deleted.
pub(crate) fn uninstall(site: &mut Site, purge: bool) -> Result<Vec<String>> {
    site.lock()?;
    let release = site.state().latest().or(site.state().pending.as_ref());
    let about = release.map(|release| release.audit_record(site.product(), "uninstall"));
    let record = audit::Record {
        product: Some(site.product().to_owned()),
        overrides: Vec::from_iter(purge.then(|| "--purge".to_owned())),
        ..about.unwrap_or_else(|| audit::Record::of("uninstall"))
    };
    // A full disk must not keep anyone from making room.
    let announced = record.append(site.layout(), "started", "");
    let removed = remove(site, purge).and_then(|foreign| {
        let spared =
            foreign.iter().map(|place| format!("; what lies behind {place} is not deleted")).collect::<String>();
        ensure!(site.leftovers.is_empty(), "all is removed, except that: {}{spared}", site.leftovers.join("; "));
        Ok(foreign)
    });
    let (result, detail) = match (&removed, announced) {
        (Ok(_), Ok(())) => ("ok", String::new()),
        (Ok(_), Err(error)) => ("ok", format!("its start was not recorded: {error:#}")),
        (Err(error), _) => ("failed", site.events().redact(&format!("{error:#}"))),
    };
    let recorded = record.append(site.layout(), result, &detail);
    removed.and_then(|foreign| recorded.map(|()| foreign)).map_err(|error| Failed(format!("{error:#}")).into())
}

fn remove(site: &mut Site, purge: bool) -> Result<Vec<String>> {
    let purge = purge || site.interrupted() == Some(Interrupted::Uninstall { purge: true });
    let (folder, marker) = (site.host.folder(), site.uninstall_marker(purge));
    fs_err::File::create(&marker)?;
    fs_err::File::open(&folder)?.sync_all()?;
    if site.state().pending.is_some() {
        undo::undo_all(site, purge)?;
    }
    // That makes room on a full disk. But the copies have the Helm that a chart is removed with.
    if site.store.cluster().is_none() {
        cleanup::remove_copies(&site.installer_path(""), &[])?;
    }
    remove_software(site, purge)?;

    let State { generation, disks, mut data, .. } = site.state().clone();
    data.iter_mut().for_each(|data| data.snapshot = None);
    let removed = site.state().latest().cloned();
    site.store.save(State { generation, disks, data, removed, ..State::default() })?;
    let foreign = if purge { purge_data(site)? } else { Vec::new() };
    cleanup::clean_up(site)?;
    if purge {
        site.own_files().iter().filter(|file| **file != marker).try_for_each(|file| fsx::remove(file))?;
        fsx::remove_if_empty(&site.host.machine_folder(""));
    }
    fsx::remove(&marker)?;
    folder.ancestors().take(2).for_each(fsx::remove_if_empty);
    Ok(foreign)
}

/// Removes the apps, undoes the modules, and shuts the machines down.
fn remove_software(site: &mut Site, purge: bool) -> Result<()> {
    let machines: Vec<Machine> = site.state().machines.values().cloned().collect();
    let kept = reachable(site, &machines, purge);
    kept.iter().chain([&Node::Host]).try_for_each(|node| quiesce::remove_apps(site, node))?;
    kept.iter().for_each(|node| crate::site::firewall::close_all(site, node));
    while let Some(applied) = site.state().modules.last().cloned() {
        // What a module did to a stopped machine goes with that machine's system.
        if site.is_up(&applied.node)
            && let Err(error) = modules::run(site, &applied, Action::Undo)
        {
            site.leftovers.push(format!("{error:#}"));
        }
        site.store.update(|state| drop(state.modules.pop()))?;
    }
    for Data { node, app, volume, .. } in site.state().data.clone().iter().filter(|data| kept.contains(&data.node)) {
        site.storage(node, app).prune(None, Some((volume.clone(), Vec::new())))?;
    }
    if !purge {
        edits::stash_all(site);
    }
    machines.iter().try_for_each(|machine| quiesce::shut_down(site, machine, purge))?;
    if !purge {
        machines
            .iter()
            .filter_map(|machine| machine.teardown().leftovers(&site.host))
            .for_each(|what| site.events().warn(what));
    }
    Ok(())
}

/// Those of these machines that outlast the product, hold something of the product, and answer. What stays in the others is a
/// leftover.
fn reachable(site: &mut Site, machines: &[Machine], purge: bool) -> Vec<Node> {
    let mut nodes = Vec::new();
    for machine in machines.iter().filter(|machine| !machine.is_owned()) {
        let node = Node::Machine(machine.name().to_owned());
        let silent = format!("{node} does not answer, so nothing is removed inside it");
        match site.state().data.iter().any(|data| data.node == node) {
            true if machine.is_running(&site.host).unwrap_or(false) => nodes.push(node),
            true if purge && machine.info().ownership != Ownership::External => site.events().warn(silent),
            true if !site.leftovers.contains(&silent) => site.leftovers.push(silent),
            _ => {}
        }
    }
    nodes
}

fn purge_data(site: &mut Site) -> Result<Vec<String>> {
    let mut foreign = Vec::new();
    let machines = Machine::load_records(&site.host)?;
    let nodes = reachable(site, &machines, true);
    // They are no longer installed, but the way to them is still needed.
    let by_name = machines.iter().map(|machine| (machine.name().to_owned(), machine.clone()));
    site.store.assume(|state| state.machines = by_name.collect());
    let within_reach = |data: &Data| data.node.is_host() || nodes.contains(&data.node);
    for Data { node, app, accounts, volume, .. } in site.state().data.clone().into_iter().filter(within_reach) {
        site.events().task(format!("Deleting the data of {app}"));
        cleanup::prune_app(site, &node, &app)?;
        let purged = site.storage(&node, &app).purge(&volume)?;
        foreign.extend(
            purged
                .foreign
                .iter()
                .map(|place| if node.is_host() { place.clone() } else { format!("{place} on {node}") }),
        );
        site.leftovers.extend(purged.left_over.iter().map(|what| located(&node, what)));
        for account in accounts {
            if let Err(error) = site.executor(&node).call::<()>(Op::RemoveAccount(account.clone())) {
                site.leftovers.push(format!("the account {account} stays: {error:#}"));
            }
        }
    }
    site.links.close_all();
    for machine in &machines {
        let record = DiskRecord::in_state(&site.state().disks, machine.name());
        foreign.extend(machine.purge(&site.host, record.as_ref())?);
        if let Some(path) = machine.used_data_path(&site.host).filter(|_| record.is_none()) {
            site.leftovers.push(format!("{} is not deleted, since Knarr has no record of it", path.display()));
        }
    }
    site.store.save(State::default()).map(|()| foreign)
}
