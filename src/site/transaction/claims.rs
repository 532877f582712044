//! Making sure of the apps' data before a transaction touches it.

use anyhow::{Result, anyhow, bail};

use super::context::Transaction;
use crate::data::Record;
use crate::runtime::Node;
use crate::site::desired::DesiredState;
use crate::site::journal::Operation;
use crate::site::volumes::{self, located};

/// Journals the folders of a node's new apps as they are now, and checks that the others' data is there.
///
/// Preflight has looked too, but it cannot see into a machine that is off, and files may have come since.
pub(super) fn claim_data(tx: &mut Transaction, desired: &DesiredState, node: &Node) -> Result<()> {
    let installed = tx.site.state().apps.iter().filter(|app| app.node == *node).map(|app| app.name().to_owned());
    let apps: Vec<String> = desired.declared.apps_on(node).map(|app| app.spec.name.clone()).chain(installed).collect();
    for app in &apps {
        if is_claimed(tx, node, app) {
            continue;
        }
        let adopt = desired.adopts(node, app);
        let claim = |tx: &mut Transaction| {
            tx.site
                .storage(node, app)
                .inventory()?
                .claim(app, adopt)
                .map_err(|problem| anyhow!(located(node, &problem)))
        };
        // A machine that has disks of its own has them no more once it has a new system.
        let is_replaced =
            tx.has_new_system(node) && tx.site.machine_of(node).is_some_and(|machine| !machine.is_owned());
        if volumes::record(&tx.site, node, app).is_none() {
            if desired.declared.app(node, app).is_some() {
                let claim = claim(tx)?;
                tx.record(node, Operation::Claim { app: app.clone(), claim })?;
            }
        } else if let Some(problem) = volumes::problem(&mut tx.site, node, app)?.filter(|_| !is_replaced) {
            if !adopt {
                bail!(problem);
            }
            let record = claim(tx)?.record();
            replace_record(tx, node, app, &record)?;
        }
        // `init` is due, which is more than a repair.
        tx.differs |= tx.site.state().data(node, app).is_some_and(|data| data.volume.is_blank());
        tx.checked.insert((node.clone(), app.clone()));
    }
    Ok(())
}

pub(super) fn is_claimed(tx: &Transaction, node: &Node, app: &str) -> bool {
    tx.checked.contains(&(node.clone(), app.to_owned())) && volumes::record(&tx.site, node, app).is_some()
}

/// The operator has said that the folder is the app's as it is. That holds whatever becomes of this transaction.
fn replace_record(tx: &mut Transaction, node: &Node, app: &str, record: &Record) -> Result<()> {
    let replace = |state: &mut crate::site::state::State| {
        for data in state.data.iter_mut().filter(|data| data.node == *node && data.app == app) {
            data.volume = record.clone().in_place_of(&data.volume);
        }
    };
    replace(&mut tx.next);
    tx.differs = true;
    tx.site.store.update(replace)
}

/// The record of an app's data, with the links and mounts that it owns during this transaction.
pub(super) fn record(tx: &Transaction, desired: &DesiredState, node: &Node, app: &str) -> Option<Record> {
    let record = volumes::record(&tx.site, node, app)?;
    let owns = desired.owned_paths(node, app, &record);
    Some(record.owning(owns))
}
