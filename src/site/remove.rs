//! Uninstalling. It only goes forward: an empty marker file makes any later run finish it, even on a full disk.

use anyhow::{Result, ensure};

use super::record::Data;
use super::{Failed, Place, Site, State};
use crate::fsx;
use crate::install::Op;
use crate::machine::{Machine, Ownership};
use crate::module::Action;
use crate::state::audit;

const MARKERS: [(&str, bool); 2] = [("purging", true), ("uninstalling", false)];

impl Site {
    /// Whether an uninstall is under way, and if so whether it purges.
    pub(super) fn removal(&self) -> Option<bool> {
        MARKERS.into_iter().find(|(marker, _)| self.host.folder().join(marker).exists()).map(|(_, purge)| purge)
    }

    /// Whether the site holds anything of the product.
    pub fn has_traces(&self) -> bool {
        self.host.folder().exists() || self.latest().is_some()
    }

    /// Where the apps' data lies on the host.
    pub fn data_places(&self) -> Vec<std::path::PathBuf> {
        let folders = self.state.data.iter().filter(|data| data.place.is_none()).map(|data| self.data_place(&data.app));
        folders.chain(self.state.disks.iter().map(|name| self.host.machine_folder(name))).collect()
    }

    /// Removes the product. Data, logs, identity, accounts and answers go with `purge` alone.
    pub fn uninstall(&mut self, purge: bool) -> Result<()> {
        self.lock()?;
        let release = self.latest().or(self.state.pending.as_ref());
        let about = release.map(|release| self.audit(release, &[])).unwrap_or_default();
        let overrides = purge.then(|| "--purge".to_owned()).into_iter().collect();
        let record = audit::Record {
            action: "uninstall".to_owned(),
            product: Some(self.product().to_owned()),
            overrides,
            ..about
        };
        // A full disk must not keep anyone from making room.
        let announced = record.append(self.layout(), "started", "");
        let removed = self.remove(purge).and_then(|()| {
            ensure!(self.shortfalls.is_empty(), "all is removed, except that: {}", self.shortfalls.join("; "));
            Ok(())
        });
        let (result, detail) = match &removed {
            Ok(()) => (
                "ok",
                announced.err().map(|error| format!("its start was not recorded: {error:#}")).unwrap_or_default(),
            ),
            Err(error) => ("failed", self.events().redact(&format!("{error:#}"))),
        };
        let recorded = record.append(self.layout(), result, &detail);
        removed.and(recorded).map_err(|error| Failed(format!("{error:#}")).into())
    }

    fn remove(&mut self, purge: bool) -> Result<()> {
        let (folder, purge) = (self.host.folder(), purge || self.removal() == Some(true));
        let marker = folder.join(MARKERS[usize::from(!purge)].0);
        fs_err::File::create(&marker)?;
        fs_err::File::open(&folder)?.sync_all()?;
        if self.state.pending.is_some() {
            self.undo_all(purge)?;
        }
        fsx::remove(&self.installers())?;

        let installed: Vec<Machine> = self.state.machines.values().cloned().collect();
        let lasting = self.reachable(&installed, purge);
        lasting.iter().chain([&None]).try_for_each(|place| self.remove_apps(place))?;
        while let Some(applied) = self.state.modules.last().cloned() {
            // What a module did to a stopped machine goes with that machine's system.
            if self.is_up(&applied.place)
                && let Err(error) = self.run_module(&applied, Action::Undo)
            {
                self.shortfalls.push(format!("{error:#}"));
            }
            let mut state = self.state.clone();
            state.modules.pop();
            self.save(state)?;
        }
        for Data { place, app, .. } in self.state.data.clone().iter().filter(|data| lasting.contains(&data.place)) {
            self.call::<()>(place, Op::Tidy { app: app.clone(), release: None, snapshots: Vec::new() })?;
        }
        self.links.clear();
        self.state.machines.values().try_for_each(|machine| self.retire(machine, purge))?;
        self.state.machines.values().filter(|_| !purge).for_each(|machine| self.tell_what_stays(machine));

        let State { generation, disks, mut data, .. } = self.state.clone();
        data.iter_mut().for_each(|data| data.snapshot = None);
        self.save(State { generation, disks, data, removed: self.latest().cloned(), ..State::default() })?;
        if purge {
            self.purge()?;
        }
        self.tidy()?;
        if purge {
            fsx::entries(&folder)?.iter().filter(|entry| **entry != marker).try_for_each(|entry| fsx::remove(entry))?;
        }
        fsx::remove(&marker)?;
        folder.ancestors().take(2).for_each(fsx::remove_if_empty);
        Ok(())
    }

    /// Removes the services and the configuration of a place's apps.
    pub(super) fn remove_apps(&mut self, place: &Place) -> Result<()> {
        for app in self.state.apps.clone().into_iter().rev().filter(|app| app.place == *place) {
            self.events().task(format!("Removing {}", app.plan.name()));
            self.call::<()>(place, Op::Remove(app.plan))?;
        }
        Ok(())
    }

    /// Those of these machines that last, hold something of the product, and answer. What stays in the others is a
    /// shortfall.
    fn reachable(&mut self, machines: &[Machine], purge: bool) -> Vec<Place> {
        let mut places = Vec::new();
        for machine in machines.iter().filter(|machine| !machine.is_owned()) {
            let (name, place) = (machine.name(), Some(machine.name().to_owned()));
            let silent = format!("machine {name} does not answer, so nothing is removed inside it");
            match self.state.data.iter().any(|data| data.place == place) {
                true if machine.is_running(&self.host).unwrap_or(false) => places.push(place),
                true if purge && machine.info().ownership != Ownership::External => self.events().warn(silent),
                true if !self.shortfalls.contains(&silent) => self.shortfalls.push(silent),
                _ => {}
            }
        }
        places
    }

    fn purge(&mut self) -> Result<()> {
        let machines = Machine::load_records(&self.host)?;
        let places = self.reachable(&machines, true);
        // They are no longer installed, but the way to them is still needed.
        self.state.machines = machines.iter().map(|machine| (machine.name().to_owned(), machine.clone())).collect();
        let within_reach = |data: &Data| data.place.is_none() || places.contains(&data.place);
        for data in self.state.data.clone().into_iter().filter(within_reach) {
            self.events().task(format!("Deleting the data of {}", data.app));
            self.tidy_app(&data.place, &data.app)?;
            self.call::<()>(&data.place, Op::Purge(data.app))?;
            for account in data.accounts {
                if let Err(error) = self.call::<()>(&data.place, Op::RemoveAccount(account.clone())) {
                    self.shortfalls.push(format!("the account {account} stays: {error:#}"));
                }
            }
        }
        self.links.clear();
        machines.iter().try_for_each(|machine| machine.purge(&self.host))?;
        self.save(State::default())
    }
}
