//! The built-in modules.
//!
//! Those of the kinds `RedfishBoot`, `OciDeploy`, `TerraformApply` and `SshConnect` take their machines from a manifest alone. They
//! have no type here, and come with [`Registry::native_default`](super::Registry::native_default).

mod absent;
mod boot;
mod bundled;
mod configure;
mod federate;
mod install_app;
mod kvm_boot;
mod seed;

pub(crate) use absent::Absent;
pub(crate) use boot::BootModule;
pub(crate) use bundled::BundledModule;
pub use configure::ConfigureModule;
pub use federate::FederateModule;
pub use install_app::InstallAppModule;
pub use kvm_boot::{KvmBootModule, KvmMachine};
pub use seed::SeedModule;
