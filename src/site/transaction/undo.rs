//! Undoing a transaction, from the journal and the state alone.

use anyhow::{Context, Result, bail};

use super::bystanders::Bystanders;
use super::{cleanup, configure, modules, packages, reload, restore};
use crate::data::{DiskRecord, Record};
use crate::install::Op;
use crate::machine::{self, Machine};
use crate::module::Action;
use crate::runtime::{self, App, Node, Strategy};
use crate::site::handle::Site;
use crate::site::journal::{Entry, MachineChange, Operation};
use crate::site::volumes::{self, located};

/// With `purging`, what happened inside machines is left, since they are about to be deleted.
pub(super) fn undo_all(site: &mut Site, purging: bool) -> Result<()> {
    if site.state().pending.is_some() {
        site.journal.start_undoing()?;
        let bystanders = Bystanders::of(site);
        undo_to(site, 0, purging)?;
        for app in site.state().apps.clone().iter().filter(|_| !purging) {
            bystanders.revive(site, app).unwrap_or_else(|error| pass_over(site, &error));
        }
        site.store.update(|state| state.pending = None)?;
    }
    cleanup::clean_up(site)
}

/// Undoes all but the first `mark` entries, last first.
pub(super) fn undo_to(site: &mut Site, mark: usize, purging: bool) -> Result<()> {
    while let Some(entry) = site.journal.entries()[mark..].last().cloned() {
        // An `Applied` leaves together with the `Applying` before it.
        let count = if matches!(entry, Entry::On(_, Operation::Applied { .. })) { 2 } else { 1 };
        match entry {
            Entry::Began(_) | Entry::Ended(_) => {}
            Entry::Machine(change) => undo_machine(site, &change, purging)?,
            Entry::On(Node::Machine(name), _) | Entry::SaveEdit { node: Node::Machine(name), .. }
                if is_lost_anyway(site, &name, purging) => {}
            Entry::SaveEdit { node, path, saved_as } => {
                site.executor(&node).call(Op::RestoreEdit { path, saved_as })?
            }
            Entry::On(node, operation) => undo_operation(site, &node, operation)?,
        }
        site.journal.truncate(site.journal.entries().len() - count)?;
    }
    Ok(())
}

fn is_lost_anyway(site: &Site, name: &str, purging: bool) -> bool {
    let gone = |machine: &Machine| machine.is_owned() || !machine.is_running(&site.host).unwrap_or(false);
    (purging && site.machine(name).is_none_or(gone))
        || site.machine(name).is_some_and(|machine| !machine.is_owned() && !machine.exists(&site.host))
        || site.entries().iter().filter_map(|entry| entry.machine(name)).any(|change| change.disposable)
}

fn undo_machine(site: &mut Site, change: &MachineChange, purging: bool) -> Result<()> {
    site.links.close(&change.name);
    let (host, old) = (&site.host, site.store.state().machines.get(&change.name));
    if let Some(new) = &change.machine {
        // Until the new one is defined, it is the old one that runs, and that must shut down cleanly.
        new.power().disable(
            host,
            purging || (change.disposable && old.is_none_or(|old| !old.provisioning().is_applied(host))),
        )?;
    }
    if change.new_system {
        let kept = old.filter(|old| change.machine.as_ref().is_some_and(|new| new.system_id() != old.system_id()));
        let foreign = machine::prune(host, &change.name, kept, DiskRecord::in_journal(change.new_data).as_ref())?;
        site.leftovers.extend(foreign.iter().map(|place| not_undone(place)));
    }
    if !purging {
        if old.is_some_and(|old| !old.is_owned() && !old.exists(host)) {
            site.leftovers.push(format!("machine {} has lost its former system and data; install again", change.name));
        }
        change.machine.iter().filter_map(|new| new.teardown().leftovers(host)).for_each(|what| host.events.warn(what));
    }
    old.map(|old| old.save_record(host)).transpose()?;
    old.filter(|old| !purging && old.exists(host)).map_or(Ok(()), |old| old.power().start(host))
}

fn undo_operation(site: &mut Site, node: &Node, operation: Operation) -> Result<()> {
    let answers = site.state().pending.as_ref().map(|pending| pending.answers.clone()).unwrap_or_default();
    // A module, or an old app that is unwell, must not stand in the way of the data.
    let optional = match operation {
        Operation::Stage(app) | Operation::DraftSnapshot(app) => return cleanup::prune_app(site, node, &app),
        Operation::Snapshot { app, tag } => {
            // A machine that was wiped has lost the record with the data.
            let Some(record) = volumes::record(site, node, &app) else { return Ok(()) };
            site.events().task(format!("Restoring the data of {app}"));
            let skipped = site.storage(node, &app).restore(&record, tag, false)?;
            site.leftovers.extend(skipped.iter().map(|what| located(node, what)));
            return Ok(());
        }
        Operation::Claim { app, claim } => {
            let foreign = site.storage(node, &app).release(&claim)?;
            site.leftovers.extend(foreign.iter().map(|place| located(node, &not_undone(place))));
            return Ok(());
        }
        Operation::NewData(app) => {
            let purged = site.storage(node, &app).purge(&Record::of_format_1_journal())?;
            let stays = purged.foreign.iter().map(|place| not_undone(place)).chain(purged.left_over);
            site.leftovers.extend(stays.map(|what| located(node, &what)));
            return Ok(());
        }
        Operation::Activate(plan) => {
            return undo_activation(site, &App { node: node.clone(), plan: plan.journalled() });
        }
        Operation::TakeOver(plan) => {
            site.events().task(format!("Giving {} back as it was run by hand", plan.name()));
            let unlike = site.runtime(&App { node: node.clone(), plan: *plan }).hand_back();
            unlike.map(|unlike| site.leftovers.extend(unlike))
        }
        Operation::StageBackup(app) => return restore::undo_stage(site, node, &app),
        Operation::ReplaceIdentity(app) => return restore::undo_identity(site, node, &app),
        Operation::SwapFiles(plan) => return reload::undo_swap(site, node, &plan),
        Operation::Reload(plan) => reload::undo_reload(site, node, *plan),
        Operation::Account { name, .. } => site.executor(node).call(Op::RemoveAccount(name)),
        Operation::Configure(app) => configure::undo(site, node, &app),
        Operation::Packages(_) => packages::undo(site, node),
        Operation::Stop(name) => {
            let app = site.state().app(node, &name).context("the journal names an app that is not installed")?.clone();
            if let Some(problem) = volumes::problem(site, node, &name)? {
                bail!(problem);
            }
            site.events().task(format!("Starting {name} as it was"));
            let mut runtime = site.runtime(&app);
            runtime.prepare().and_then(|()| runtime.activate()).and_then(|()| runtime.wait_healthy())
        }
        Operation::Displace(index) => {
            let applied = site.state().modules.get(index).context("the journal names a module that was not applied")?;
            modules::run(site, &applied.clone(), Action::Apply).map(drop)
        }
        // Cut short: only a whole `apply` gives the `data` that `undo` needs.
        Operation::Applying(record) => {
            let mut record = record.revealed(&answers)?;
            modules::run(site, &record, Action::Apply).and_then(|reply| {
                record.request.data = reply.data;
                modules::run(site, &record, Action::Undo).map(drop)
            })
        }
        Operation::Applied { record, .. } => modules::run(site, &record.revealed(&answers)?, Action::Undo).map(drop),
    };
    match optional {
        Err(error) if node.machine().is_some_and(|name| !site.links.is_open(name)) => return Err(error),
        Err(error) => pass_over(site, &error),
        Ok(()) => {}
    }
    Ok(())
}

fn not_undone(place: &str) -> String {
    format!("what lies behind {place} stays as it is")
}

fn pass_over(site: &mut Site, error: &anyhow::Error) {
    site.events().warn(format!("while undoing: {error:#}"));
    site.leftovers.push(error.to_string().lines().next().unwrap_or_default().to_owned());
}

/// Removes the new definition of an app. One that was rolled out over the installed one is rolled back to that.
fn undo_activation(site: &mut Site, failed: &App) -> Result<()> {
    let (state, name) = (site.state(), failed.name());
    let installed =
        state.app(&failed.node, name).filter(|old| runtime::class_of(old).strategy == Strategy::Rolling).cloned();
    let data = state.pending.as_ref().zip(state.data(&failed.node, name));
    let migrated = !failed.plan.hooks.migrate.is_empty() && data.is_some_and(|(new, data)| state.migrates(new, data));
    if migrated && !site.storage(&failed.node, name).has_snapshots() {
        site.leftovers.push(format!("the data of {name} is as its `migrate` hook left it"));
    }
    let Some(installed) = installed else {
        let stays = site.runtime(failed).withdraw()?;
        site.leftovers.extend(stays);
        return Ok(());
    };
    site.events().task(format!("Rolling {name} back"));
    site.runtime(&installed).roll_back()?;
    let healthy = site.runtime(&installed).wait_healthy();
    healthy.unwrap_or_else(|error| pass_over(site, &error));
    Ok(())
}
