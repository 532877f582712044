//! Putting a backup's data and identities in the place of the apps' own.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::context::Transaction;
use super::{claims, configure};
use crate::data::Record;
use crate::install::Op;
use crate::runtime::{App, Node};
use crate::site::declarations::DeclaredApp;
use crate::site::desired::DesiredState;
use crate::site::handle::Site;
use crate::site::journal::Operation;
use crate::site::volumes::{self, located};
use crate::state::document;
use crate::state::schema::{Stored, v2};

/// The record of an app's data, if the backup has data to take its place.
fn due(tx: &Transaction, desired: &DesiredState, app: &App) -> Option<Record> {
    desired.restored(app.name()).and_then(|_| claims::record(tx, desired, &app.node, app.name()))
}

/// Unpacks the backup's data of an app beside its own, unless it waits for packages or an account to own it.
pub(super) fn stage_if_ready(tx: &mut Transaction, desired: &DesiredState, app: &App) -> Result<()> {
    if due(tx, desired, app).is_none() || tx.scope.get(&app.node, app.name()).packages {
        return Ok(());
    }
    let has_account = app.plan.service.user.clone().map(|it| tx.site.executor(&app.node).call(Op::HasAccount(it)));
    if has_account.transpose()? == Some(false) { Ok(()) } else { stage(tx, desired, app) }
}

fn is_staged(tx: &Transaction, app: &App) -> bool {
    tx.operations(&app.node).any(|done| matches!(done, Operation::StageBackup(name) if name == app.name()))
}

fn stage(tx: &mut Transaction, desired: &DesiredState, app: &App) -> Result<()> {
    let (node, name, events) = (&app.node, app.name(), tx.site.events().clone());
    let Some((backup, record)) = desired.backup.as_ref().zip(due(tx, desired, app)).filter(|_| !is_staged(tx, app))
    else {
        return Ok(());
    };
    tx.record(node, Operation::StageBackup(name.to_owned()))?;
    events.transfer(format!("Unpacking the backup of {name}"), backup.bytes(name));
    let mut pieces = backup.data(name).inspect(|piece| events.progress(piece.as_ref().map_or(0, Vec::len) as u64));
    for link in tx.site.storage(node, name).stage(&record, app.plan.followed_paths(), &mut pieces)? {
        events.warn(located(node, &format!("the link {link} is not restored, since it could lead out of the data")));
    }
    Ok(())
}

/// At the step of an app that has its account. The node's other apps follow at once if they can, since the hooks of this
/// one may write to their data. All are stopped, and have their snapshots.
pub(super) fn put_back(
    tx: &mut Transaction,
    desired: &DesiredState,
    app: &App,
    resolve: &dyn Fn(&mut Transaction, &DeclaredApp) -> Result<App>,
) -> Result<()> {
    if desired.backup.is_none() {
        return Ok(());
    }
    stage(tx, desired, app)?;
    put_one_back(tx, desired, app)?;
    for declared in desired.declared.apps_on(&app.node) {
        // A var that a later step gives is unknown.
        if !tx.restored.contains(&declared.spec.name)
            && let Ok(other) = resolve(tx, declared)
        {
            stage_if_ready(tx, desired, &other)?;
            put_one_back(tx, desired, &other)?;
        }
    }
    Ok(())
}

fn put_one_back(tx: &mut Transaction, desired: &DesiredState, app: &App) -> Result<()> {
    let (node, name) = (&app.node, app.name());
    let Some((wanted, record)) = desired.restored(name).zip(due(tx, desired, app)) else { return Ok(()) };
    if !is_staged(tx, app) || !tx.restored.insert(name.to_owned()) {
        return Ok(());
    }
    tx.site.events().task(format!("Restoring the data of {name}"));
    let skipped = tx.site.storage(node, name).put_staged(&record)?;
    skipped.iter().for_each(|what| tx.site.events().warn(located(node, what)));
    let identity = tx.site.storage(node, name).identity(&record)?;
    if identity != wanted.identity {
        document::save(&saved_identity(&tx.site, name), 0o600, &v2::SavedIdentity { files: identity.to_stored() })?;
        tx.record(node, Operation::ReplaceIdentity(name.to_owned()))?;
        tx.site.storage(node, name).set_identity(&record, &wanted.identity)?;
    }
    Ok(())
}

pub(super) fn undo_stage(site: &mut Site, node: &Node, app: &str) -> Result<()> {
    let Some(record) = volumes::record(site, node, app) else { return Ok(()) };
    let stays = site.storage(node, app).discard_transfers(&record)?;
    site.leftovers.extend(stays.iter().map(|what| located(node, what)));
    Ok(())
}

pub(super) fn undo_identity(site: &mut Site, node: &Node, app: &str) -> Result<()> {
    let saved: v2::SavedIdentity = document::load(&saved_identity(site, app))?;
    let record = volumes::record(site, node, app).context("the app's data is not claimed")?;
    site.storage(node, app).set_identity(&record, &Stored::from_stored(saved.files))
}

fn saved_identity(site: &Site, app: &str) -> PathBuf {
    configure::records(site).join(format!("{app}.identity"))
}
