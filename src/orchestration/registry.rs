//! Modules, by the kind of step that each carries out.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::modules::{BootModule, ConfigureModule, FederateModule, InstallAppModule, KvmBootModule, SeedModule};
use super::{BootBackend, RunContext, Step, StepOutcome};

/// Carries out the steps of one kind.
pub trait SteeringModule: Send + Sync {
    /// The kind, as [`Step::module_kind`] gives it.
    fn kind(&self) -> &str;

    /// Looks at a step before any step of the flow runs. It must change nothing but `context`.
    fn plan(&self, _step: &Step, _context: &mut RunContext) -> Result<()> {
        Ok(())
    }

    /// Carries out a step. An error fails the flow.
    fn run(&self, step: &Step, context: &mut RunContext) -> Result<StepOutcome>;
}

impl<M: SteeringModule + ?Sized> SteeringModule for Box<M> {
    fn kind(&self) -> &str {
        (**self).kind()
    }

    fn plan(&self, step: &Step, context: &mut RunContext) -> Result<()> {
        (**self).plan(step, context)
    }

    fn run(&self, step: &Step, context: &mut RunContext) -> Result<StepOutcome> {
        (**self).run(step, context)
    }
}

/// The modules that a flow can use.
#[derive(Clone, Default)]
pub struct Registry {
    modules: BTreeMap<String, Arc<dyn SteeringModule>>,
}

impl Registry {
    /// The built-in modules.
    pub fn native_default() -> Self {
        let built_in = Self::default()
            .register(KvmBootModule::default())
            .register(SeedModule::default())
            .register(ConfigureModule::default())
            .register(FederateModule::default())
            .register(InstallAppModule::default());
        let others = [BootBackend::Oci, BootBackend::Terraform, BootBackend::Redfish];
        others.into_iter().map(|backend| BootModule(backend.module_kind())).fold(built_in, Self::register)
    }

    /// Adds a module, in the place of any other of its kind.
    #[must_use]
    pub fn register(mut self, module: impl SteeringModule + 'static) -> Self {
        self.modules.insert(module.kind().to_owned(), Arc::new(module));
        self
    }

    /// The module of a kind.
    pub fn get(&self, kind: &str) -> Option<&dyn SteeringModule> {
        self.modules.get(kind).map(Arc::as_ref)
    }

    /// The kinds that have a module, sorted.
    pub fn kinds(&self) -> Vec<&str> {
        self.modules.keys().map(String::as_str).collect()
    }
}
