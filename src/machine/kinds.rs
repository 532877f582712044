//! The list of the kinds of machine, and `Machine`, which is any one of them.

use std::path::PathBuf;

use anyhow::Result;

use super::accel::Accel;
use super::capabilities::{Outputs, Power, Provisioning, Teardown};
use super::config::MachineConfig;
use super::folder::CONSOLE;
use super::host::Host;
use super::info::Ownership;
use super::provider::{Provider, Resolve};
use super::transition::Transition;
use crate::net::{self, Port};
use crate::product::MachineSpec;
use crate::state::schema::{stored_enum, v1};

/// Each variant has the name of its variant in `MachineSpec` and in the stored form.
macro_rules! kinds {
    ($($variant:ident($provider:ty),)*) => {
        /// A machine as the site's state records it. It holds no secret.
        #[derive(Clone, Debug, PartialEq)]
        pub(crate) enum Machine {
            $($variant(Box<$provider>),)*
        }

        stored_enum!(Machine => v1::Machine { $($variant(provider)),* });

        impl Machine {
            /// The machine that is asked for, where `installed` has its name now. Nothing is changed.
            pub fn resolve(host: &Host, config: &MachineConfig, installed: Option<&Self>) -> Result<Self> {
                Ok(match &config.spec {
                    $(MachineSpec::$variant(spec) => {
                        let installed = if let Some(Self::$variant(it)) = installed { Some(&**it) } else { None };
                        Self::$variant(<$provider>::resolve(spec, host, config, installed)?.into())
                    })*
                })
            }
        }

        impl std::ops::Deref for Machine {
            type Target = dyn Provider;

            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$variant(provider) => &**provider,)*
                }
            }
        }
    };
}

kinds! {
    Redfish(super::redfish::Redfish),
    Kvm(super::kvm::Kvm),
    Oci(super::oci::Oci),
    Terraform(super::terraform::Terraform),
    Ssh(super::ssh::Server),
}

impl Machine {
    pub fn name(&self) -> &str {
        self.info().name
    }

    pub fn system_id(&self) -> &str {
        self.info().system_id
    }

    /// Whether Knarr may switch it off or discard its system.
    pub fn is_owned(&self) -> bool {
        self.info().ownership == Ownership::Owned
    }

    pub fn power(&self) -> &dyn Power {
        self.capabilities().power
    }

    pub fn provisioning(&self) -> &dyn Provisioning {
        self.capabilities().provisioning
    }

    pub fn outputs(&self) -> &dyn Outputs {
        self.capabilities().outputs
    }

    pub fn teardown(&self) -> &dyn Teardown {
        self.capabilities().teardown
    }

    /// What a transition means for this machine, as the plan says it.
    pub fn describe(&self, transition: Transition) -> String {
        self.info().wording.describe(transition)
    }

    /// Its outputs, each as `MACHINE.KEY`.
    pub fn vars(&self, host: &Host) -> Result<Vec<(String, String)>> {
        let outputs = self.outputs().values(host)?;
        Ok(outputs.into_iter().map(|(key, value)| (format!("{}.{key}", self.name()), value)).collect())
    }

    /// Where these ports of the machine are reached from the host.
    pub fn addresses(&self, host: &Host, ports: &[Port]) -> Vec<String> {
        if let Some(address) = self.outputs().values(host).unwrap_or_default().get("address") {
            return ports.iter().map(|port| port.at(address)).collect();
        }
        let info = self.info();
        if info.shares_host_network {
            return ports.iter().map(|port| net::local_address(*port).to_string()).collect();
        }
        let published = info.forwards.iter().filter(|forward| ports.contains(&forward.guest_port()));
        let own = info.settings.lan_address().into_iter();
        let own = own.flat_map(|ip| ports.iter().map(move |port| port.at(&ip.to_string())));
        published.map(|forward| forward.endpoint().to_string()).chain(own).collect()
    }

    /// The file that its console, or what serves as one, is kept in.
    pub fn console_log(&self, host: &Host) -> PathBuf {
        host.machine_folder(self.name()).join(CONSOLE)
    }

    /// Whether another `--accel` would make it another machine.
    pub fn changes_with(&self, accel: Accel) -> bool {
        matches!(self, Self::Kvm(kvm) if kvm.changes_with(accel))
    }

    /// The emulated machine to try instead, if this one's first boot has ended in `error` because KVM does not work.
    /// Any other error is given back.
    pub fn fallback(&self, host: &Host, config: &MachineConfig, error: anyhow::Error) -> Result<Self> {
        let Self::Kvm(kvm) = self else { return Err(error) };
        Ok(Self::Kvm(kvm.fall_back_to_emulation(host, config, error)?.into()))
    }
}
