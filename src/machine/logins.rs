//! What one run knows of the ways into its machines.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;

use crate::event::{Events, Stopped};

#[derive(Clone, Default)]
pub(crate) struct Logins(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    /// By machine. A record has no secrets, and the operator may have given newer settings than it has.
    settings: BTreeMap<String, BTreeMap<String, String>>,
    warnings: BTreeSet<String>,
}

impl Logins {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().expect("no panic under this lock")
    }

    pub fn set(&self, machine: &str, key: &str, value: &str) {
        self.known().settings.entry(machine.to_owned()).or_default().insert(key.to_owned(), value.to_owned());
    }

    pub(super) fn of(&self, machine: &str) -> BTreeMap<String, String> {
        self.known().settings.get(machine).cloned().unwrap_or_default()
    }

    /// Whether a try to log in has worked. If not, the reason is given once, however often a command asks.
    pub(super) fn answers(&self, machine: &str, events: &Events, tried: Result<()>) -> Result<bool> {
        let Err(error) = tried else { return Ok(true) };
        let warning = format!("machine {machine}: {error:#}");
        if self.known().warnings.insert(warning.clone()) {
            events.warn(warning);
        }
        if error.is::<Stopped>() { Err(error) } else { Ok(false) }
    }
}
