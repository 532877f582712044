//! Bringing the installed release to rest, so that its data can be put back as it is now.

use anyhow::Result;

use super::context::Transaction;
use super::edits;
use crate::machine::Machine;
use crate::runtime::{self, App, Node, Strategy};
use crate::site::desired::DesiredState;
use crate::site::handle::Site;
use crate::site::journal::{Entry, MachineChange, Operation, Task};
use crate::site::state::Data;

/// Stops the installed apps and snapshots their data. All of them, since one app's migration may change another's data.
pub(super) fn quiesce(tx: &mut Transaction, desired: &DesiredState) -> Result<()> {
    if !tx.differs || tx.site.state().current.is_none() {
        return Ok(());
    }
    tx.once(Task::Quiesce, |tx| {
        let state = tx.site.state().clone();
        let machines = state.machines.iter().filter(|(_, machine)| machine.exists(&tx.site.host));
        let nodes: Vec<Node> = machines.map(|(name, _)| Node::Machine(name.clone())).chain([Node::Host]).collect();
        let stops = |app: &&App| nodes.contains(&app.node) && runtime::class_of(app).strategy == Strategy::Recreate;
        state.apps.iter().rev().filter(stops).try_for_each(|app| stop(tx, app))?;
        nodes.iter().try_for_each(|node| snapshot(tx, desired, node))?;
        let mut dropped =
            state.machines.values().filter(|machine| !desired.declared.machines.contains_key(machine.name()));
        dropped.try_for_each(|machine| drop_machine(&mut tx.site, machine))
    })
}

/// Takes an installed app down, unless the journal says that this is done.
pub(super) fn stop(tx: &mut Transaction, app: &App) -> Result<()> {
    let name = app.name();
    if !tx.operations(&app.node).any(|done| matches!(done, Operation::Stop(stopped) if stopped == name)) {
        tx.record(&app.node, Operation::Stop(name.to_owned()))?;
        tx.site.events().task(format!("Stopping {name}"));
        // Disabled too, so that after a power cut it does not start on data that is half migrated.
        tx.site.runtime(app).deactivate()?;
    }
    Ok(())
}

/// Snapshots the data of a node's apps, and journals which of them have none yet.
pub(super) fn snapshot(tx: &mut Transaction, desired: &DesiredState, node: &Node) -> Result<()> {
    if !tx.differs {
        return Ok(());
    }
    tx.once(Task::Snapshot { node: node.clone() }, |tx| {
        let (state, tag) = (tx.site.state().clone(), tx.next.generation);
        let in_use = |app: &str| state.app(node, app).is_some() || desired.declared.app(node, app).is_some();
        for Data { app, .. } in state.data.iter().filter(|data| data.node == *node && in_use(&data.app)) {
            if tx.site.storage(node, app).has_snapshots() {
                tx.site.events().task(format!("Taking a snapshot of the data of {app}"));
                tx.record(node, Operation::Snapshot { app: app.clone(), tag })?;
                tx.site.storage(node, app).snapshot(tag)?;
            }
        }
        // There the folders may be someone else's, so they are claimed only once they have been examined.
        if tx.site.machine_of(node).is_some_and(|machine| !machine.is_owned()) {
            return Ok(());
        }
        let apps = desired.declared.apps_on(node).map(|app| &app.spec.name);
        let mut new = apps.filter(|app| state.data(node, app).is_none());
        new.try_for_each(|app| tx.record(node, Operation::NewData(app.clone())))
    })
}

/// For a rollback: puts back the data from before the installed release.
pub(super) fn restore_older_data(tx: &mut Transaction) -> Result<()> {
    tx.once(Task::RestoreData, |tx| {
        for Data { node, app, snapshot, .. } in tx.site.state().data.clone() {
            let Some(tag) = snapshot.filter(|_| tx.has_ended(&Task::Snapshot { node: node.clone() })) else { continue };
            tx.site.events().task(format!("Restoring the data of {app}"));
            tx.site.storage(&node, &app).restore(tag, true)?;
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
    site.links.close(machine.name());
    if machine.is_owned() {
        site.events().task(format!("Shutting down machine {}", machine.name()));
    }
    machine.power().disable(&site.host, force)
}

/// Removes the definitions and the configuration of a node's installed apps.
pub(super) fn remove_apps(site: &mut Site, node: &Node) -> Result<()> {
    for app in site.state().apps.clone().iter().rev().filter(|app| app.node == *node) {
        site.events().task(format!("Removing {}", app.name()));
        edits::remove_app(site, app)?;
    }
    Ok(())
}
