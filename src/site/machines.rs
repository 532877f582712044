//! Machines within a change: a new system, new settings, or just power.

use anyhow::{Result, bail, ensure};

use super::apps::protection;
use super::entry::{Entry, MachineChange};
use super::{Change, Order};
use crate::install::{Names, Op};
use crate::machine::{Accel, Kvm, KvmFails, KvmRequest, Machine};
use crate::product::{cloud_config, part};

impl Change {
    /// Makes a declared machine run as declared, with its first boot behind it.
    pub fn bring_up(&mut self, order: &Order, name: &str, names: &Names) -> Result<()> {
        if self.up.contains(name) {
            return Ok(());
        }
        let place = Some(name.to_owned());
        let mut request = order.kvm_request(name, names, self.site.layout(), self.site.machine(name))?;
        let wanted = request.resolve(&self.site.host, &order.payload)?;
        let as_wanted = |machine: &Machine| {
            matches!(machine, Machine::Kvm(kvm) if *kvm == wanted) && machine.exists(&self.site.host)
        };
        if !self.site.machine(name).is_some_and(as_wanted) {
            self.quiesce(order)?;
            let mark = self.site.journal.entries().len();
            match self.replace(order, &request, wanted) {
                Err(error) if error.is::<KvmFails>() && request.accel == Accel::Auto => {
                    self.site
                        .events()
                        .warn(format!("{error}; machine {name} falls back to emulation, which is many times slower"));
                    self.site.undo_to(mark, false)?;
                    request.kvm_failed = true;
                    self.replace(order, &request, request.resolve(&self.site.host, &order.payload)?)?;
                }
                Err(error) if error.is::<KvmFails>() => bail!("{error}; give --accel tcg to emulate machine {name}"),
                replaced => replaced?,
            }
        } else if self.is_new_system(&place) {
            self.forget_system(name);
        }
        if let Some(machine) = self.site.machine(name).cloned() {
            machine.start(&self.site.host)?;
            self.next.machines.insert(name.to_owned(), machine);
        }
        self.install_packages(order, &place, part::machine_packages(name))?;
        self.next.disks.insert(name.to_owned());
        self.up.insert(name.to_owned());
        Ok(())
    }

    fn replace(&mut self, order: &Order, request: &KvmRequest, wanted: Kvm) -> Result<()> {
        let (name, host) = (request.name.as_str(), self.site.host.clone());
        let place = Some(name.to_owned());
        let old = self.site.machine(name).cloned();
        let new_system = !old.as_ref().is_some_and(|old| old.system() == wanted.system && old.exists(&host));
        let new_data = wanted.data_bytes(&host).is_none();
        let disposable = new_system && (new_data || self.has_ended(&protection(&place)));
        let entry = MachineChange {
            name: name.to_owned(),
            machine: Some(Machine::Kvm(wanted.clone())),
            new_system,
            new_data,
            disposable,
        };

        // cloud-init never reruns what was cut short, so a first boot counts only as a whole.
        let work = format!("boot {name} {}", self.site.journal.entries().len());
        self.once(&work, |change| {
            change.site.journal.push(Entry::Machine(Box::new(entry)))?;
            if new_system {
                request.create_system(&wanted, &host, &order.payload)?;
                change.forget_system(name);
            }
            change.power_off(name, old.as_ref())?;
            wanted.grow_data(&host)?;
            change.site.connect(name)?;
            change.site.call::<()>(&place, Op::MountData { format: new_data, grow: !new_data })?;
            if new_system {
                change.install_packages(order, &place, part::machine_packages(name))?;
                // While cloud-init works.
                change.stage_all(order, &place)?;
                host.events.task(format!("Waiting for cloud-init on machine {name}"));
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

    fn power_off(&mut self, name: &str, machine: Option<&Machine>) -> Result<()> {
        self.site.links.remove(name);
        let Some(machine) = machine else { return Ok(()) };
        self.site.events().task(format!("Shutting down machine {name}"));
        machine.retire(&self.site.host, false)
    }

    /// Shuts down the machines that the release no longer has. Their data disks stay.
    pub(super) fn drop_machines(&mut self, order: &Order) -> Result<()> {
        for (name, machine) in self.site.state.machines.clone() {
            if !order.blueprint.machines.contains_key(&name) {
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
        let config = order.kvm_request(name, names, self.site.layout(), None)?.config;
        let wanted = config.as_deref().map(cloud_config::packages).transpose()?.unwrap_or_default();
        if !wanted.is_empty() {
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
