//! After a commit or an undoing: all that the state no longer names is deleted.

use anyhow::Result;

use super::{Place, Site, State, cluster, record, support};
use crate::install::Op;
use crate::{fsx, machine, state};

impl Site {
    /// Removes the releases and snapshots of an app that the state does not name.
    pub(super) fn tidy_app(&mut self, place: &Place, app: &str) -> Result<()> {
        let release = self.state.app(place, app).map(|app| app.plan.release.clone());
        let committed = self.state.data(place, app).and_then(|data| data.snapshot);
        // While a change is undone, its own snapshots are still needed.
        let snapshots =
            committed.into_iter().chain(self.state.pending.is_some().then_some(self.state.generation + 1)).collect();
        self.call(place, Op::Tidy { app: app.to_owned(), release, snapshots })
    }

    /// Brings all that follows from the committed state into line with it, and closes the journal.
    pub(super) fn tidy(&mut self) -> Result<()> {
        self.change_keys()?;
        for data in self.state.data.clone() {
            if self.is_up(&data.place) {
                self.tidy_app(&data.place, &data.app)?;
            }
        }
        for name in &self.state.disks {
            machine::prune(&self.host, name, self.state.machines.get(name), true)?;
        }
        let installers =
            [self.current(), self.previous()].into_iter().flatten().filter_map(|release| release.installer.as_ref());
        let mut needed: Vec<_> = installers.map(|digest| self.installers().join(digest)).collect();
        needed.extend(self.state.modules.iter().map(|applied| self.module_file(applied)));
        for folder in [self.installers(), self.host.folder().join("modules")] {
            fsx::entries(&folder)?
                .iter()
                .filter(|file| !needed.contains(file))
                .try_for_each(|file| fsx::remove(file))?;
            fsx::remove_if_empty(&folder);
        }

        let control = self.layout().control_program(self.product());
        fsx::remove(&fsx::draft_of(&control))?;
        match self.current() {
            // A release that was undone leaves the control program as it was.
            Some(_) if self.journal.is_undoing() && !self.lacks_control_program() => {}
            Some(_) => self.write_control_program()?,
            None => fsx::remove(&control)?,
        }
        if self.latest().is_none() && self.removal().is_none() {
            fsx::remove(&self.host.folder().join(record::FILE))?;
            fsx::remove(&self.host.folder().join(cluster::FILE))?;
            fsx::remove(&self.host.folder().join(support::LAST_FAILURE))?;
        }
        let own = [record::FILE, support::LAST_FAILURE].map(|name| self.host.folder().join(name));
        for document in own.into_iter().chain([state::pins_file(self.layout())]) {
            fsx::remove(&fsx::draft_of(&document))?;
        }
        self.journal.close()?;
        self.host.folder().ancestors().take(2).for_each(fsx::remove_if_empty);
        Ok(())
    }

    /// Pins and revokes the keys that the committed release names.
    fn change_keys(&mut self) -> Result<()> {
        if let Some(changes) = self.state.key_changes.clone().filter(|changes| *changes != Default::default()) {
            let mut pins = state::pins(self.layout())?;
            pins.rotate(&changes.introduce, &changes.retire)?;
            state::save_pins(self.layout(), &pins)?;
            if let Some(current) = self.current() {
                let keys = pins.keys().iter().map(|key| key.fingerprint.as_str()).collect::<Vec<_>>().join(", ");
                let record = state::audit::Record { action: "trust".to_owned(), ..self.audit(current, &[]) };
                record.append(
                    self.layout(),
                    "ok",
                    &format!("the release changed the trusted keys; they are now {keys}"),
                )?;
            }
            self.save(State { key_changes: None, ..self.state.clone() })?;
        }
        Ok(())
    }
}
