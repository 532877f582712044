//! Uninstalling. It only goes forward: an empty marker file makes any later run finish it, even on a full disk.

use anyhow::{Result, ensure};

use super::{cleanup, edits, modules, quiesce, undo};
use crate::error::Failed;
use crate::fsx;
use crate::install::Op;
use crate::machine::{Machine, Ownership};
use crate::module::Action;
use crate::runtime::Node;
use crate::site::handle::Site;
use crate::site::release::Interrupted;
use crate::site::state::{Data, State};
use crate::state::audit;

/// Removes the product. Data, logs, identity, accounts and answers go with `purge` alone.
pub(crate) fn uninstall(site: &mut Site, purge: bool) -> Result<()> {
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
    let removed = remove(site, purge).and_then(|()| {
        ensure!(site.leftovers.is_empty(), "all is removed, except that: {}", site.leftovers.join("; "));
        Ok(())
    });
    let (result, detail) = match (&removed, announced) {
        (Ok(()), Ok(())) => ("ok", String::new()),
        (Ok(()), Err(error)) => ("ok", format!("its start was not recorded: {error:#}")),
        (Err(error), _) => ("failed", site.events().redact(&format!("{error:#}"))),
    };
    let recorded = record.append(site.layout(), result, &detail);
    removed.and(recorded).map_err(|error| Failed(format!("{error:#}")).into())
}

fn remove(site: &mut Site, purge: bool) -> Result<()> {
    let purge = purge || site.interrupted() == Some(Interrupted::Uninstall { purge: true });
    let (folder, marker) = (site.host.folder(), site.uninstall_marker(purge));
    fs_err::File::create(&marker)?;
    fs_err::File::open(&folder)?.sync_all()?;
    if site.state().pending.is_some() {
        undo::undo_all(site, purge)?;
    }
    fsx::remove(&site.installer_path(""))?;
    remove_software(site, purge)?;

    let State { generation, disks, mut data, .. } = site.state().clone();
    data.iter_mut().for_each(|data| data.snapshot = None);
    let removed = site.state().latest().cloned();
    site.store.save(State { generation, disks, data, removed, ..State::default() })?;
    if purge {
        purge_data(site)?;
    }
    cleanup::clean_up(site)?;
    if purge {
        fsx::entries(&folder)?.iter().filter(|entry| **entry != marker).try_for_each(|entry| fsx::remove(entry))?;
    }
    fsx::remove(&marker)?;
    folder.ancestors().take(2).for_each(fsx::remove_if_empty);
    Ok(())
}

/// Removes the apps, undoes the modules, and shuts the machines down.
fn remove_software(site: &mut Site, purge: bool) -> Result<()> {
    let machines: Vec<Machine> = site.state().machines.values().cloned().collect();
    let kept = reachable(site, &machines, purge);
    kept.iter().chain([&Node::Host]).try_for_each(|node| quiesce::remove_apps(site, node))?;
    while let Some(applied) = site.state().modules.last().cloned() {
        // What a module did to a stopped machine goes with that machine's system.
        if site.is_up(&applied.node)
            && let Err(error) = modules::run(site, &applied, Action::Undo)
        {
            site.leftovers.push(format!("{error:#}"));
        }
        site.store.update(|state| drop(state.modules.pop()))?;
    }
    for Data { node, app, .. } in site.state().data.clone().iter().filter(|data| kept.contains(&data.node)) {
        site.storage(node, app).prune(None, Vec::new())?;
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

fn purge_data(site: &mut Site) -> Result<()> {
    let machines = Machine::load_records(&site.host)?;
    let nodes = reachable(site, &machines, true);
    // They are no longer installed, but the way to them is still needed.
    let by_name = machines.iter().map(|machine| (machine.name().to_owned(), machine.clone()));
    site.store.assume(|state| state.machines = by_name.collect());
    let within_reach = |data: &Data| data.node.is_host() || nodes.contains(&data.node);
    for Data { node, app, accounts, .. } in site.state().data.clone().into_iter().filter(within_reach) {
        site.events().task(format!("Deleting the data of {app}"));
        cleanup::prune_app(site, &node, &app)?;
        site.storage(&node, &app).purge()?;
        for account in accounts {
            if let Err(error) = site.executor(&node).call::<()>(Op::RemoveAccount(account.clone())) {
                site.leftovers.push(format!("the account {account} stays: {error:#}"));
            }
        }
    }
    site.links.close_all();
    machines.iter().try_for_each(|machine| machine.purge(&site.host))?;
    site.store.save(State::default())
}
