//! What to make of a transaction that an earlier run left unfinished.

use anyhow::Result;

use super::{undo, uninstall};
use crate::error::Failed;
use crate::site::handle::Site;
use crate::site::journal::{Entry, Operation};
use crate::site::release::{Intent, Interrupted, Release};

/// The release of an interrupted transaction that is better finished than undone: one of its apps may have taken
/// writes, and nothing was cut short that cannot be repeated.
pub(crate) fn resumable(site: &Site) -> Option<&Release> {
    let count = |wanted: fn(&Entry) -> bool| site.entries().iter().filter(|entry| wanted(entry)).count();
    let balanced = count(|entry| matches!(entry, Entry::Began(_))) == count(|entry| matches!(entry, Entry::Ended(_)));
    let under_way = count(|entry| matches!(entry, Entry::On(_, Operation::Activate(_)) | Entry::Machine(_))) > 0;
    let forward = !site.journal.is_undoing() && matches!(site.interrupted(), Some(Interrupted::Transaction { .. }));
    site.state().pending.as_ref().filter(|pending| balanced && under_way && forward && site.installer(pending).is_ok())
}

/// What the interrupted transaction was for, and whether it was committed.
pub(crate) fn interrupted_transaction(site: &Site) -> Option<(Intent, bool)> {
    let (state, journal) = (site.state(), &site.journal);
    let committed = state.current.as_ref().filter(|_| !journal.entries().is_empty() && !journal.is_undoing());
    let pending = state.pending.as_ref().map(|pending| (pending.intent, false));
    pending.or(committed.map(|current| (current.intent, true)))
}

/// Undoes an interrupted transaction, or finishes its cleanup or an uninstall, which only go forward.
pub(crate) fn undo_interrupted(site: &mut Site) -> Result<()> {
    let Some(what) = site.interrupted() else { return Ok(()) };
    site.lock()?;
    if let Interrupted::Uninstall { purge } = what {
        site.events().task("Finishing the interrupted uninstall");
        let foreign = uninstall::uninstall(site, purge)?;
        foreign.iter().for_each(|place| site.events().warn(format!("what lies behind {place} is not deleted")));
        return Ok(());
    }
    let pending = site.state().pending.as_ref();
    let record = pending.map(|pending| pending.audit_record(site.product(), pending.intent.name()));
    let verb = if record.is_some() { "Undoing" } else { "Tidying up after" };
    site.events().task(format!("{verb} the interrupted {what}"));
    let undone = undo::undo_all(site, false)
        .and_then(|()| record.map_or(Ok(()), |record| record.append(site.layout(), "undone", "it was interrupted")));
    site.leftovers.iter().for_each(|what| site.events().warn(format!("not undone: {what}")));
    undone.map_err(|error| {
        Failed(format!("cannot undo the interrupted {what}: {error:#}\nMend that and run the command again.")).into()
    })
}
