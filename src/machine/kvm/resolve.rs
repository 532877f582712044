//! From the configuration to a virtual machine's record, under KVM or emulated.

use anyhow::{Result, ensure};

use super::board::NATIVE;
use super::connect::KvmFails;
use super::definition::Kvm;
use super::{first_boot, qemu, runner};
use crate::machine::accel::Accel;
use crate::machine::config::{MachineConfig, short_hash};
use crate::machine::host::Host;
use crate::machine::provider::Resolve;
use crate::product::{KvmSpec, part};
use crate::service::ServiceSpec;

impl Resolve for Kvm {
    type Spec = KvmSpec;

    fn resolve(spec: &KvmSpec, host: &Host, config: &MachineConfig, installed: Option<&Self>) -> Result<Self> {
        Self::new(spec, host, config, installed.is_some_and(|kvm| kvm.kvm_failed))
    }
}

impl Kvm {
    fn new(spec: &KvmSpec, host: &Host, config: &MachineConfig, kvm_failed: bool) -> Result<Self> {
        let name = &config.name;
        let image = config.digest(&part::machine(name))?;
        let control = host.layout.control_program(&host.product);
        let mut kvm = Kvm {
            name: name.clone(),
            system: short_hash(format!("{image}{}", first_boot::identity(config)), 8),
            spec: KvmSpec { settings: Default::default(), ..spec.clone() },
            settings: config.settings.clone(),
            forwards: config.settings.forwards(config.ports.iter().copied()),
            accel: config.accel,
            emulated: config.accel.emulates(kvm_failed),
            kvm_failed,
            manager: config.manager,
            service: ServiceSpec::new(format!("{}-{name}", host.product), control.display().to_string()),
        };
        kvm.service.args = ["run-vm".to_owned(), "--".to_owned()].into_iter().chain(qemu::argv(NATIVE, &kvm)).collect();
        kvm.service.description = format!("Machine {name} of {}, installed by Knarr", host.product);
        kvm.service.working_dir = host.machine_folder(name);
        kvm.service.log_dir = host.machine_folder(name);
        kvm.service.stop.timeout_secs = runner::SHUTDOWN.as_secs() as u32 + 15;
        kvm.service.relax = vec!["all".to_owned()];
        kvm.confine(host)?;
        Ok(kvm)
    }

    pub fn changes_with(&self, accel: Accel) -> bool {
        accel.emulates(self.kvm_failed) != self.emulated
    }

    pub fn fall_back_to_emulation(&self, host: &Host, config: &MachineConfig, error: anyhow::Error) -> Result<Self> {
        let name = &self.name;
        if !error.is::<KvmFails>() {
            return Err(error);
        }
        ensure!(self.accel == Accel::Auto, "{error}; give --accel tcg to emulate machine {name}");
        host.events.warn(format!("{error}; machine {name} falls back to emulation, which is many times slower"));
        Self::new(&self.spec, host, config, true)
    }
}
