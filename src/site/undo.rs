//! Undoing a change, from the journal and the state alone.

use anyhow::{Context, Result};

use super::entry::{Deed, Entry, MachineChange};
use super::{Failed, Intent, Place, Release, Site, State};
use crate::install::{Op, Payload};
use crate::machine;
use crate::module::Action;

impl Site {
    /// What an earlier run left unfinished, in words.
    pub fn interrupted(&self) -> Option<String> {
        match &self.state.pending {
            _ if self.removal().is_some() => Some("uninstall".to_owned()),
            Some(pending) => Some(format!("{} of {}", pending.intent.name(), pending.version)),
            None => {
                (self.journal.is_open() || (self.has_traces() && self.latest().is_none())).then(|| "change".to_owned())
            }
        }
    }

    /// What this run could not undo or remove, and passed over.
    pub fn shortfalls(&self) -> &[String] {
        &self.shortfalls
    }

    /// Whether no change or uninstall is half made. Until then its own files and ports look like someone else's.
    pub(super) fn is_settled(&self) -> bool {
        self.state.pending.is_none() && self.removal().is_none() && !self.journal.is_open()
    }

    /// The release of an interrupted change that is better finished than undone: one of its apps may have taken
    /// writes, and nothing was cut short that cannot be repeated.
    pub fn resumable(&self) -> Option<&Release> {
        let count = |wanted: fn(&Entry) -> bool| self.entries().filter(|entry| wanted(entry)).count();
        let balanced =
            count(|entry| matches!(entry, Entry::Began(_))) == count(|entry| matches!(entry, Entry::Ended(_)));
        let under_way = count(|entry| matches!(entry, Entry::On(_, Deed::Activate(_)) | Entry::Machine(_))) > 0;
        let possible = balanced && under_way && !self.journal.is_undoing() && self.removal().is_none();
        self.state.pending.as_ref().filter(|pending| possible && self.installer(pending).is_ok())
    }

    /// What the interrupted change was for, and whether it was committed.
    pub fn interrupted_change(&self) -> Option<(Intent, bool)> {
        let committed = self.current().filter(|_| !self.journal.entries().is_empty() && !self.journal.is_undoing());
        let pending = self.state.pending.as_ref().map(|pending| (pending.intent, false));
        pending.or(committed.map(|current| (current.intent, true)))
    }

    /// Finishes an interrupted uninstall, or undoes an interrupted change.
    pub fn recover(&mut self) -> Result<()> {
        let Some(what) = self.interrupted() else { return Ok(()) };
        self.lock()?;
        if let Some(purge) = self.removal() {
            self.events().task("Finishing the interrupted uninstall");
            return self.uninstall(purge);
        }
        let record = self.state.pending.as_ref().map(|pending| self.audit(pending, &[]));
        self.events()
            .task(format!("{} the interrupted {what}", if record.is_some() { "Undoing" } else { "Tidying up after" }));
        let undone = self.undo_all(false).and_then(|()| {
            record.map_or(Ok(()), |record| record.append(self.layout(), "undone", "it was interrupted"))
        });
        undone.map_err(|error| {
            Failed(format!("cannot undo the interrupted {what}: {error:#}\nMend that and run the command again."))
                .into()
        })
    }

    /// With `purging`, what happened inside machines is left, since they are about to be deleted.
    pub(super) fn undo_all(&mut self, purging: bool) -> Result<()> {
        if self.state.pending.is_some() {
            self.journal.start_undoing()?;
            self.undo_to(0, purging)?;
            self.save(State { pending: None, ..self.state.clone() })?;
        }
        self.tidy()
    }

    pub(super) fn undo_to(&mut self, mark: usize, purging: bool) -> Result<()> {
        while let Some(entry) = self.journal.entries()[mark..].last().cloned() {
            // An `Applied` leaves together with the `Applying` before it.
            let count = if matches!(entry, Entry::On(_, Deed::Applied { .. })) { 2 } else { 1 };
            match entry {
                Entry::Began(_) | Entry::Ended(_) => {}
                Entry::Machine(change) => self.undo_machine(&change, purging)?,
                Entry::On(Some(name), _) if self.is_lost_anyway(&name, purging) => {}
                Entry::On(place, deed) => self.undo(&place, deed)?,
            }
            self.journal.truncate(self.journal.entries().len() - count)?;
        }
        Ok(())
    }

    fn is_lost_anyway(&self, machine: &str, purging: bool) -> bool {
        let gone = |it: &machine::Machine| it.is_owned() || !it.is_running(&self.host).unwrap_or(false);
        (purging && self.machine(machine).is_none_or(gone))
            || self.machine(machine).is_some_and(|it| !it.is_owned() && !it.exists(&self.host))
            || self.entries().filter_map(|entry| entry.machine(machine)).any(|change| change.disposable)
    }

    fn undo_machine(&mut self, change: &MachineChange, purging: bool) -> Result<()> {
        self.links.remove(&change.name);
        let old = self.state.machines.get(&change.name);
        // Until the new one is defined, it is the old one that runs, and that must shut down cleanly.
        if let Some(new) = &change.machine {
            new.power().disable(
                &self.host,
                (change.disposable && old.is_none_or(|old| !old.provisioning().is_applied(&self.host))) || purging,
            )?;
        }
        if change.new_system {
            let kept = old.filter(|old| change.machine.as_ref().is_some_and(|new| new.system_id() != old.system_id()));
            machine::prune(&self.host, &change.name, kept, !change.new_data)?;
        }
        if !purging && old.is_some_and(|old| !old.is_owned() && !old.exists(&self.host)) {
            self.shortfalls.push(format!("machine {} has lost its former system and data; install again", change.name));
        }
        change.machine.iter().filter(|_| !purging).for_each(|new| self.tell_what_stays(new));
        old.map(|old| old.save_record(&self.host)).transpose()?;
        old.filter(|old| !purging && old.exists(&self.host)).map_or(Ok(()), |old| old.power().start(&self.host))
    }

    fn undo(&mut self, place: &Place, deed: Deed) -> Result<()> {
        let answers = self.state.pending.as_ref().map(|pending| pending.answers.clone()).unwrap_or_default();
        // A module, or an old app that is unwell, must not stand in the way of the data.
        let aside = match deed {
            Deed::Stage(app) => return self.tidy_app(place, &app),
            Deed::Snapshot { app, tag } => {
                self.events().task(format!("Restoring the data of {app}"));
                return self.call(place, Op::Restore { app, tag, keep: false });
            }
            Deed::NewData(app) => return self.call(place, Op::Purge(app)),
            Deed::Activate(plan) if self.in_cluster(place) => return self.roll_back(*plan),
            Deed::Activate(plan) => return self.call(place, Op::Remove(*plan)),
            Deed::Account { name, .. } => self.call(place, Op::RemoveAccount(name)),
            Deed::Packages(part) => self.reinstall_packages(place, part),
            Deed::Stop(app) => {
                let plan =
                    self.state.app(place, &app).context("the journal names an app that is not installed")?.plan.clone();
                self.events().task(format!("Starting {app} as it was"));
                let started = self
                    .call(place, Op::Prepare(plan.clone()))
                    .and_then(|()| self.call(place, Op::Activate(plan.clone())));
                started.and_then(|()| self.wait_healthy(place, &plan))
            }
            Deed::Displace(at) => {
                let applied =
                    self.state.modules.get(at).context("the journal names a module that was not applied")?.clone();
                self.run_module(&applied, Action::Apply).map(drop)
            }
            // Cut short: only a whole `apply` gives the `data` that `undo` needs.
            Deed::Applying(record) => {
                let mut record = record.revealed(&answers)?;
                self.run_module(&record, Action::Apply).and_then(|reply| {
                    record.call.data = reply.data;
                    self.run_module(&record, Action::Undo).map(drop)
                })
            }
            Deed::Applied { record, .. } => self.run_module(&record.revealed(&answers)?, Action::Undo).map(drop),
        };
        match aside {
            Err(error) if place.as_ref().is_some_and(|name| !self.links.contains_key(name)) => return Err(error),
            Err(error) => {
                self.events().warn(format!("while undoing: {error:#}"));
                self.shortfalls.push(error.to_string().lines().next().unwrap_or_default().to_owned());
            }
            Ok(()) => {}
        }
        Ok(())
    }

    fn reinstall_packages(&mut self, place: &Place, part: String) -> Result<()> {
        self.call::<()>(place, Op::TidyPackages)?;
        let had = self.state.packages.iter().any(|packages| packages.place == *place && packages.part == part);
        match self.current().filter(|current| had && current.installer.is_some()) {
            Some(current) => self.call_with(place, Op::Packages { part }, &[], &Payload::of(self.installer(current)?)?),
            None => Ok(()),
        }
    }
}
