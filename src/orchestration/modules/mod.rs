//! The built-in modules.
//!
//! Those of the kinds `RedfishBoot`, `OciDeploy` and `TerraformApply` take their machines from a manifest alone. They
//! have no type here, and come with [`Registry::native_default`](super::Registry::native_default).

mod boot;
mod bundled;
mod configure;
mod federate;
mod install_app;
mod kvm_boot;
mod seed;

use anyhow::Result;

pub(crate) use boot::BootModule;
pub(crate) use bundled::BundledModule;
pub use configure::ConfigureModule;
pub use federate::FederateModule;
pub use install_app::InstallAppModule;
pub use kvm_boot::{KvmBootModule, KvmMachine};
pub use seed::SeedModule;

use super::{RunContext, SteeringModule, Step, StepOutcome};

/// Stands for a module that is not there, and says so.
pub(super) struct Absent(pub String);

impl SteeringModule for Absent {
    fn kind(&self) -> &str {
        &self.0
    }

    fn run(&self, _: &Step, _: &mut RunContext) -> Result<StepOutcome> {
        Ok(StepOutcome::lacking("not done", [format!("a module of kind {}", self.0)]))
    }
}

/// The error for a step that was given to the module of another kind.
fn not_mine(module: &dyn SteeringModule, step: &Step) -> anyhow::Error {
    anyhow::anyhow!("the module {} cannot run the step {step}", module.kind())
}
