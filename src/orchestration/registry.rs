//! Modules, by the kind of step that each carries out.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::flow::BootBackend;
use super::modules::{BootModule, ConfigureModule, FederateModule, InstallAppModule, KvmBootModule, SeedModule};
use super::steering::SteeringModule;

/// The modules that a flow can use.
#[derive(Clone, Default)]
pub struct Registry {
    modules: BTreeMap<String, Arc<dyn SteeringModule>>,
}

impl Registry {
    /// The built-in modules.
    pub fn native_default() -> Self {
        let boots = BootBackend::ALL.into_iter().map(|(_, backend)| BootModule(backend.module_kind()));
        boots
            .fold(Self::default(), Self::register)
            .register(KvmBootModule::default())
            .register(SeedModule::default())
            .register(ConfigureModule::default())
            .register(FederateModule::default())
            .register(InstallAppModule::default())
    }

    /// Adds a module, in the place of any other of its kind.
    pub fn insert(&mut self, module: impl SteeringModule + 'static) {
        self.modules.insert(module.kind().to_owned(), Arc::new(module));
    }

    /// [`insert`](Self::insert), for building a registry in one expression.
    #[must_use]
    pub fn register(mut self, module: impl SteeringModule + 'static) -> Self {
        self.insert(module);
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
