//! The end of a transaction: its commit, or the undoing of its failure.

use anyhow::{Error, Result, bail};

use super::bystanders::Bystanders;
use super::context::Transaction;
use super::{apps, cleanup, machines, undo};
use crate::error::Failed;
use crate::install::Variables;
use crate::site::desired::DesiredState;
use crate::site::journal::Operation;
use crate::site::release::Intent;
use crate::{event, fsx};

/// Does what the end of the flow asks for, and makes the transaction final.
pub(crate) fn commit(tx: &mut Transaction, desired: &DesiredState, names: &Variables) -> Result<()> {
    for name in desired.declared.machines.keys() {
        machines::bring_up(tx, desired, name, names)?;
        machines::check_seed_packages(tx, desired, name, names)?;
    }
    apps::remove_dropped(tx, desired)?;
    if tx.differs {
        let bystanders = Bystanders::of(&tx.site);
        tx.next.apps.iter().try_for_each(|app| bystanders.revive(&mut tx.site, app))?;
    }
    event::safe_point()?;

    let (was, mut next) = (tx.site.state(), tx.next.clone());
    if was.current.as_ref().is_none_or(|current| current.payload != tx.release.payload) {
        next.previous = was.current.clone().filter(|_| tx.release.intent == Intent::Install);
        for data in &mut next.data {
            let is_its_snapshot = |done: &Operation| matches!(done, Operation::Snapshot { app, tag } if *app == data.app && *tag == next.generation);
            let taken = tx.operations(&data.node).any(is_its_snapshot);
            data.snapshot = (taken && next.previous.is_some()).then_some(next.generation);
        }
    }
    next.key_changes = was.is_new_release(&tx.release).then(|| desired.product.keys.clone());
    (next.current, next.pending, next.removed) = (Some(tx.release.clone()), None, None);
    tx.site.store.save(next)
}

/// Cleans up after the commit, or undoes all after a failure.
pub(crate) fn finish(tx: &mut Transaction, result: Result<()>) -> Result<()> {
    if let Err(error) = result {
        bail!(Failed(abort(tx, &error)));
    }
    tx.audit("ok", "").and_then(|()| cleanup::clean_up(&mut tx.site)).map_err(|error| {
        Failed(format!("the change is made, but tidying up failed: {error:#}\nRun the command again.")).into()
    })
}

/// Undoes a transaction that has failed, and says what became of the site.
fn abort(tx: &mut Transaction, error: &Error) -> String {
    let (events, product) = (tx.site.events().clone(), tx.site.product().to_owned());
    let cause = events.redact(&format!("{error:#}"));
    let saved = fsx::write(&tx.site.last_failure_path(), 0o600, &cause);
    let headline = cause.lines().next().unwrap_or_default();
    events.task(format!("Undoing, because {headline}"));
    let is_in_cluster = tx.site.store.cluster().is_some();
    let outcome = match (undo::undo_all(&mut tx.site, false), &tx.site.state().current) {
        (Ok(()), _) if !tx.site.leftovers.is_empty() => {
            format!("The change is undone, except that: {}", tx.site.leftovers.join("; "))
        }
        (Ok(()), Some(current)) if is_in_cluster => format!(
            "The change is undone: {product} {} is in place. Data in a cluster has no snapshot, so what was written meanwhile stays.",
            current.version
        ),
        (Ok(()), Some(current)) => format!("All is undone: {product} {} is in place, with its data.", current.version),
        (Ok(()), None) => format!("All is undone: {product} is not installed."),
        (Err(error), _) => {
            format!("Undoing stopped too: {error:#}\nMend that and run the command again; it goes on undoing.")
        }
    };
    if let Err(error) = tx.audit("failed", headline).and(saved) {
        events.warn(format!("the failure could not be recorded: {error:#}"));
    }
    events.redact(&format!("{cause}\n{outcome}"))
}
