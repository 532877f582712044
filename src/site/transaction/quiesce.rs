//! Bringing the installed release to rest, so that its data can be put back as it is now.

use anyhow::Result;

use super::claims;
use super::context::Transaction;
use super::edits;
use crate::machine::Machine;
use crate::runtime::{App, Node};
use crate::site::desired::DesiredState;
use crate::site::groups;
use crate::site::handle::Site;
use crate::site::journal::{Entry, MachineChange, Operation, Task};
use crate::site::state::Data;
use crate::site::volumes::{self, located};

/// The tag of the snapshot of data that is being adopted. No generation has this number.
pub(super) const ADOPTED_TAG: u64 = 0;

/// Stops the installed apps that the plan names, and snapshots their data.
pub(super) fn quiesce(tx: &mut Transaction, desired: &DesiredState) -> Result<()> {
    if !tx.differs || tx.site.state().current.is_none() {
        return Ok(());
    }
    tx.once(Task::Quiesce, |tx| {
        let state = tx.site.state().clone();
        let machines = state.machines.iter().filter(|(_, machine)| machine.exists(&tx.site.host));
        let nodes: Vec<Node> = machines.map(|(name, _)| Node::Machine(name.clone())).chain([Node::Host]).collect();
        nodes.iter().try_for_each(|node| check_before_stopping(tx, desired, node))?;
        let stops = |app: &&App| nodes.contains(&app.node) && tx.scope.get(&app.node, app.name()).stops;
        let apps: Vec<App> = state.apps.iter().filter(stops).cloned().collect();
        apps.iter().try_for_each(|app| draft_snapshot(tx, desired, &app.node, app.name()))?;
        // The data that was kept for an app that now returns is snapshotted while the others are down.
        for Data { node, app, .. } in state.data.iter().filter(|data| !apps.is_empty() && nodes.contains(&data.node)) {
            if state.app(node, app).is_none() && desired.declared.app(node, app).is_some() {
                draft_snapshot(tx, desired, node, app)?;
            }
        }
        groups::of(&apps).rev().try_for_each(|group| stop_group(tx, group))?;
        nodes.iter().try_for_each(|node| snapshot(tx, desired, node))?;
        let mut dropped =
            state.machines.values().filter(|machine| !desired.declared.machines.contains_key(machine.name()));
        dropped.try_for_each(|machine| drop_machine(&mut tx.site, machine))
    })
}

/// Does the same for an app whose need of it has shown only since the plan was made.
pub(super) fn add_app(tx: &mut Transaction, desired: &DesiredState, app: &App) -> Result<()> {
    if !tx.differs || tx.has_stopped(app) {
        return Ok(());
    }
    tx.once(Task::QuiesceApp { node: app.node.clone(), app: app.name().to_owned() }, |tx| {
        draft_snapshot(tx, desired, &app.node, app.name())?;
        stop(tx, app)?;
        snapshot_app(tx, desired, &app.node, app.name())
    })
}

/// And for all the apps of a machine that is about to be shut down.
pub(super) fn add_machine(tx: &mut Transaction, desired: &DesiredState, node: &Node) -> Result<()> {
    if tx.has_new_system(node) || !tx.site.machine_of(node).is_some_and(|machine| machine.exists(&tx.site.host)) {
        return Ok(());
    }
    let apps = tx.site.state().apps.clone();
    apps.iter().rev().filter(|app| app.node == *node).try_for_each(|app| add_app(tx, desired, app))
}

/// A node whose data is not there must fail the change while its apps still run. One with no app may have no agent.
fn check_before_stopping(tx: &mut Transaction, desired: &DesiredState, node: &Node) -> Result<()> {
    if tx.site.state().apps.iter().any(|app| app.node == *node) {
        claims::claim_data(tx, desired, node)
    } else {
        Ok(())
    }
}

/// Takes an installed app down, unless the journal says that this is done.
pub(super) fn stop(tx: &mut Transaction, app: &App) -> Result<()> {
    if tx.has_stopped(app) { Ok(()) } else { stop_group(tx, std::slice::from_ref(app)) }
}

fn stop_group(tx: &mut Transaction, group: &[App]) -> Result<()> {
    for app in group.iter().rev() {
        tx.record(&app.node, Operation::Stop(app.name().to_owned()))?;
        let whole = tx.scope.get(&app.node, app.name()).services.spared.is_empty();
        tx.site.events().task(format!("Stopping {}{}", if whole { "" } else { "what changes in " }, app.name()));
    }
    groups::announce_stop(&tx.site, group);
    // One that a dependant may start again has to be disabled before it stops.
    if group.len() > 1 && !group.iter().any(|app| has_running_dependant(tx, app)) {
        groups::stop(&mut tx.site, group)?;
    }
    for app in group.iter().rev() {
        let app = &tx.narrowed(app);
        // Disabled too, so that after a power cut it does not start on data that is half migrated.
        tx.site.runtime(app).deactivate()?;
        if has_running_dependant(tx, app) {
            // Its manager would start this app again whenever it restarts that one, and may just have done so.
            tx.site.runtime(app).remove()?;
            tx.site.runtime(app).stop()?;
        }
    }
    Ok(())
}

fn has_running_dependant(tx: &Transaction, app: &App) -> bool {
    let is_after = |other: &&App| other.plan.service.after.iter().any(|it| it == app.name()) && other.node == app.node;
    tx.site.state().apps.iter().filter(is_after).any(|other| !tx.has_stopped(other))
}

/// Snapshots the data of a node's apps that do not keep running: what the state knows, and what this transaction adopts.
pub(super) fn snapshot(tx: &mut Transaction, desired: &DesiredState, node: &Node) -> Result<()> {
    if !tx.differs {
        return Ok(());
    }
    tx.once(Task::Snapshot { node: node.clone() }, |tx| {
        // A machine with disks of its own may be about to lose them, so its new apps are claimed as they are installed.
        if tx.site.machine_of(node).is_none_or(|machine| machine.is_owned()) {
            claims::claim_data(tx, desired, node)?;
        }
        let state = tx.site.state().clone();
        let is_due = |app: &str| match tx.installed(node, app) {
            Some(installed) => tx.has_stopped(&installed),
            None => state.app(node, app).is_some() || desired.declared.app(node, app).is_some(),
        };
        let known: Vec<&Data> = state.data.iter().filter(|data| data.node == *node && is_due(&data.app)).collect();
        known.iter().try_for_each(|data| snapshot_app(tx, desired, node, &data.app))
    })?;
    for app in desired.declared.apps_on(node).map(|app| &app.spec.name) {
        if volumes::claim(&tx.site, node, app).is_some_and(|claim| claim.adopts()) {
            let task = Task::Adopt { node: node.clone(), app: app.clone() };
            tx.once(task, |tx| snapshot_app(tx, desired, node, app))?;
        }
    }
    Ok(())
}

fn snapshot_app(tx: &mut Transaction, desired: &DesiredState, node: &Node, app: &str) -> Result<()> {
    let Some(record) = claims::record(tx, desired, node, app) else { return Ok(()) };
    if !tx.site.storage(node, app).has_snapshots() {
        return Ok(());
    }
    // Adopted data may come with the snapshots of an earlier life, and none of those may pass for this one.
    let tag = if tx.site.state().data(node, app).is_some() { tx.next.generation } else { ADOPTED_TAG };
    tx.site.events().task(format!("Taking a snapshot of the data of {app}"));
    tx.record(node, Operation::Snapshot { app: app.to_owned(), tag })?;
    let excluded = volumes::exclusions(&tx.site, &tx.scope, node, app);
    tx.site.storage(node, app).snapshot(&record, &excluded, tag)
}

/// Copies the data of an app that still runs, so that its snapshot has only the difference to copy.
fn draft_snapshot(tx: &mut Transaction, desired: &DesiredState, node: &Node, name: &str) -> Result<()> {
    let Some(record) = claims::record(tx, desired, node, name) else { return Ok(()) };
    tx.record(node, Operation::DraftSnapshot(name.to_owned()))?;
    tx.site.events().task(format!("Copying the data of {name} ahead of its snapshot"));
    let excluded = volumes::exclusions(&tx.site, &tx.scope, node, name);
    tx.site.storage(node, name).draft_snapshot(&record, &excluded, tx.next.generation)
}

/// For a rollback: puts back the data from before the installed release.
pub(super) fn restore_older_data(tx: &mut Transaction, desired: &DesiredState) -> Result<()> {
    tx.once(Task::RestoreData, |tx| {
        for Data { node, app, snapshot, .. } in tx.site.state().data.clone() {
            let tag = snapshot.filter(|_| tx.has_ended(&Task::Snapshot { node: node.clone() }));
            let Some((tag, record)) = tag.zip(claims::record(tx, desired, &node, &app)) else { continue };
            tx.site.events().task(format!("Restoring the data of {app}"));
            let skipped = tx.site.storage(&node, &app).restore(&record, tag, true)?;
            skipped.iter().for_each(|what| tx.site.events().warn(located(&node, what)));
        }
        Ok(())
    })
}

/// Shuts down a machine that the release no longer has. Its data stays.
fn drop_machine(site: &mut Site, machine: &Machine) -> Result<()> {
    let name = machine.name().to_owned();
    if !machine.is_owned() {
        remove_apps(site, &Node::Machine(name.clone()))?;
    }
    let change = MachineChange { name, machine: None, new_system: false, new_data: false, disposable: false };
    site.journal.push(Entry::Machine(Box::new(change)))?;
    shut_down(site, machine, false)
}

/// Stops a machine and takes its definition off the host. With `force`, its system gets no time to shut down.
pub(super) fn shut_down(site: &mut Site, machine: &Machine, force: bool) -> Result<()> {
    groups::announce_stop(site, site.state().apps.iter().filter(|app| app.node.machine() == Some(machine.name())));
    site.links.close(machine.name());
    if machine.is_owned() {
        site.events().task(format!("Shutting down machine {}", machine.name()));
    }
    machine.power().disable(&site.host, force)
}

/// Removes the definitions and the configuration of a node's installed apps.
pub(super) fn remove_apps(site: &mut Site, node: &Node) -> Result<()> {
    let apps: Vec<App> = site.state().apps.iter().filter(|app| app.node == *node).cloned().collect();
    for group in groups::of(&apps).rev() {
        if group.len() > 1 {
            site.events().task(format!("Stopping {} apps on {node}", group.len()));
            groups::stop(site, group)?;
        }
        for app in group.iter().rev() {
            site.events().task(format!("Removing {}", app.name()));
            edits::remove_app(site, app)?;
        }
    }
    Ok(())
}
