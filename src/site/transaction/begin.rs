//! The start of a transaction.

use anyhow::Result;

use super::context::Transaction;
use super::{claims, modules, preparation, quiesce};
use crate::fsx;
use crate::install::Variables;
use crate::log::writer;
use crate::runtime::Node;
use crate::site::control_program::ControlProgram;
use crate::site::desired::DesiredState;
use crate::site::journal::{Entry, Task};
use crate::site::plan::Scope;
use crate::site::release::Intent;
use crate::state::pins;

/// Opens the journal, unless this resumes one, and keeps what later runs need with the installer gone.
pub(crate) fn begin(tx: &mut Transaction, desired: &DesiredState, scope: Scope, names: &Variables) -> Result<()> {
    (tx.scope, tx.site.incoming) = (scope, desired.payload.clone());
    if tx.site.state().pending.is_some() {
        tx.audit("resumed", "")?;
        ControlProgram(&tx.site.host).take_over()?;
        return modules::forget_unfinished(&mut tx.site);
    }
    tx.audit("started", "")?;
    fsx::make_dir(&tx.site.host.folder(), 0o700)?;
    ControlProgram(&tx.site.host).take_over()?;
    tx.site.journal.begin()?;
    if let Some(admission) = &desired.admission {
        pins::save(tx.site.layout(), &admission.policy)?;
    }
    tx.next.packages = crate::site::packages::had(&tx.site);
    tx.site
        .store
        .update(|state| (state.pending, state.packages) = (Some(tx.release.clone()), tx.next.packages.clone()))?;
    if desired.backup.is_some() {
        tx.site.journal.push(Entry::Began(Task::RestoreBackup))?;
    }
    ControlProgram(&tx.site.host).restore_if_missing()?;
    if let Some(stub) = tx.site.host.stub.as_ref().filter(|_| tx.release.manager.logs_to_file()) {
        writer::install(tx.site.layout(), stub.bytes())?;
    }
    keep_installer(tx, desired)?;
    claims::claim_data(tx, desired, &Node::Host)?;
    if let Intent::Rollback { restore_data, .. } = tx.release.intent {
        preparation::prepare_all(tx, desired, names)?;
        quiesce::quiesce(tx, desired)?;
        modules::undo_installed(tx)?;
        if restore_data {
            quiesce::restore_older_data(tx, desired)?;
        }
    }
    Ok(())
}

fn keep_installer(Transaction { site, release, .. }: &Transaction, desired: &DesiredState) -> Result<()> {
    let Some(archive) = desired.payload.archive() else { return Ok(()) };
    if site.verified_installer(release).is_ok() {
        return Ok(());
    }
    let (events, copy) = (site.events(), site.installer_path(archive.digest()));
    events.transfer("Keeping a copy of the installer", archive.source().size());
    if desired.payload.working_copy().is_some_and(|file| fsx::give_name(file, 0o600, &copy).is_ok()) {
        events.progress(archive.source().size());
        return Ok(());
    }
    fsx::replace_with(&copy, 0o600, |file| Ok(archive.copy_to(file, &|bytes| events.progress(bytes))?))
}
