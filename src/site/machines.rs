//! Machines within a change: a new system, new settings, or just power.

use anyhow::{Result, bail, ensure};

use super::apps::protection;
use super::entry::{Deed, Entry, MachineChange};
use super::{Change, Order};
use crate::install::{Names, Op};
use crate::machine::{Machine, MachineConfig};
use crate::product::{cloud_config, part};

impl Change {
    /// Makes a declared machine run as declared, with its first boot behind it.
    pub fn bring_up(&mut self, order: &Order, name: &str, names: &Names) -> Result<()> {
        if self.up.contains(name) {
            return Ok(());
        }
        let place = Some(name.to_owned());
        let host = self.site.host.clone();
        let request = order.request(name, names, self.site.layout())?;
        let wanted = Machine::resolve(&host, &request, self.site.machine(name))?;
        if !(self.site.machine(name) == Some(&wanted)
            && wanted.exists(&host)
            && wanted.provisioning().is_up_to_date(&host, &request))
        {
            self.quiesce(order)?;
            let mark = self.site.journal.entries().len();
            if let Err(error) = self.replace(order, &request, &wanted) {
                let instead = wanted.fall_back_to_emulation(&host, &request, error)?;
                self.site.undo_to(mark, false)?;
                self.replace(order, &request, &instead)?;
            }
        } else if self.is_new_system(&place) {
            self.forget_system(name);
        }
        if let Some(machine) = self.site.machine(name).cloned() {
            machine.power().start(&self.site.host)?;
            self.next.machines.insert(name.to_owned(), machine);
        }
        self.install_packages(order, &place, part::machine_packages(name))?;
        self.next.disks.insert(name.to_owned());
        self.up.insert(name.to_owned());
        Ok(())
    }

    /// What a machine that is up tells later steps.
    pub fn vars_of(&self, name: &str) -> Result<Vec<(String, String)>> {
        self.site.machine(name).map_or(Ok(Vec::new()), |machine| machine.vars(&self.site.host))
    }

    fn replace(&mut self, order: &Order, request: &MachineConfig, wanted: &Machine) -> Result<()> {
        let (name, host) = (request.name.as_str(), self.site.host.clone());
        let place = Some(name.to_owned());
        let old = self.site.machine(name).cloned();
        let same_system = !wanted.is_owned() || old.as_ref().is_some_and(|old| old.system_id() == wanted.system_id());
        let new_system = !(same_system && wanted.exists(&host)) || wanted.provisioning().is_wiped(&host);
        let new_data = !wanted.has_data(&host);
        let disposable = wanted.is_owned() && new_system && (new_data || self.has_ended(&protection(&place)));
        let entry =
            MachineChange { name: name.to_owned(), machine: Some(wanted.clone()), new_system, new_data, disposable };

        // cloud-init never reruns what was cut short, so a first boot counts only as a whole.
        let work = format!("boot {name} {}", self.site.journal.entries().len());
        self.once(&work, |change| {
            change.site.journal.push(Entry::Machine(Box::new(entry)))?;
            wanted.save_record(&host)?;
            if new_system {
                wanted.create(&host, request)?;
                change.forget_system(name);
            }
            change.power_off(name, old.as_ref())?;
            wanted.provision(&host, request)?;
            if wanted.provisioning().is_wiped(&host) {
                change.forget_data(order, &place)?;
            }
            if !wanted.outputs().has_agent(&host) {
                return Ok(());
            }
            change.site.connect(name)?;
            change.site.mount_data(name, new_data, !new_data)?;
            if new_system {
                change.install_packages(order, &place, part::machine_packages(name))?;
                // While cloud-init works.
                change.stage_all(order, &place)?;
                if wanted.info().runs_cloud_init {
                    host.events.task(format!("Waiting for cloud-init on machine {name}"));
                }
            }
            match change.site.await_boot(name)? {
                Some(errors) if new_system => {
                    bail!(change.site.with_console(name, anyhow::anyhow!("cloud-init failed: {errors}")))
                }
                _ => Ok(()),
            }
        })
    }

    /// What was installed on the machine's former system went with it.
    fn forget_system(&mut self, name: &str) {
        let elsewhere = |place: &super::Place| place.as_deref() != Some(name);
        self.next.packages.retain(|packages| elsewhere(&packages.place));
        self.next.modules.retain(|applied| elsewhere(&applied.place));
    }

    /// The data of a wiped machine is gone whatever becomes of this change, so that is committed at once.
    fn forget_data(&mut self, order: &Order, place: &super::Place) -> Result<()> {
        let mut state = self.site.state.clone();
        for data in [&mut state.data, &mut self.next.data] {
            data.retain(|data| data.place != *place);
        }
        self.site.save(state)?;
        order.blueprint.apps_in(place).try_for_each(|app| self.record(place, Deed::NewData(app.spec.name.clone())))
    }

    fn power_off(&mut self, name: &str, machine: Option<&Machine>) -> Result<()> {
        self.site.links.remove(name);
        let Some(machine) = machine else { return Ok(()) };
        self.site.retire(machine, false)
    }

    /// Shuts down the machines that the release no longer has. Their data disks stay.
    pub(super) fn drop_machines(&mut self, order: &Order) -> Result<()> {
        for (name, machine) in self.site.state.machines.clone() {
            if !order.blueprint.machines.contains_key(&name) {
                if !machine.is_owned() {
                    self.site.remove_apps(&Some(name.clone()))?;
                }
                let entry = MachineChange {
                    name: name.clone(),
                    machine: None,
                    new_system: false,
                    new_data: false,
                    disposable: false,
                };
                self.site.journal.push(Entry::Machine(Box::new(entry)))?;
                self.power_off(&name, Some(&machine))?;
            }
        }
        Ok(())
    }

    /// A `Seed` gets its packages from the image or from the installer, never from a network.
    pub(super) fn check_seed_packages(&mut self, order: &Order, name: &str, names: &Names) -> Result<()> {
        let config = order.request(name, names, self.site.layout())?.cloud_config;
        let wanted = config.as_deref().map(cloud_config::packages).transpose()?.unwrap_or_default();
        if !wanted.is_empty()
            && self.site.machine(name).is_some_and(|machine| machine.outputs().has_agent(&self.site.host))
        {
            let missing: Vec<String> = self.site.call(&Some(name.to_owned()), Op::MissingPackages(wanted))?;
            ensure!(
                missing.is_empty(),
                "the Seed of machine {name} lists packages that neither its image nor the installer has: {}. Have them added to the machine's `packages`",
                missing.join(", ")
            );
        }
        Ok(())
    }
}
