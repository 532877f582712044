//! What the engine and the built-in modules keep in a `RunContext`, out of a caller's sight.

use std::collections::BTreeMap;

use crate::event::Events;
use crate::layout::Layout;
use crate::link::Stub;
use crate::runtime::Node;
use crate::site::transaction::Transaction;
use crate::site::{DesiredState, StandIn};

/// What every step that would start or change something needs while `boot` is off.
pub(super) const REAL_RUN: &str = "a real run (`boot` is off)";

/// It is `pub` only because `..Default::default()` needs every field of a `RunContext` to be. No path names it.
#[derive(Default)]
pub struct Session {
    pub(super) desired: DesiredState,
    pub(super) events: Events,
    pub(super) stub: Option<Stub>,
    /// Takes the place of `work_dir`.
    pub(super) layout: Option<Layout>,
    /// The machine of the last `BootOS`, or the host before any.
    pub(super) node: Node,
    /// The machine of the last `BootOS`, if the host takes its place.
    pub(super) stand_in: Option<String>,
    /// What it would take to start that machine, beyond what was declared.
    pub(super) lacks: Vec<String>,
    /// A machine whose outputs later steps may need, and that is not up yet.
    pub(super) due: Option<String>,
    pub(super) step: usize,
    /// No step has run yet, so the vars that modules will give may be missing.
    pub(super) planning: bool,
    /// The vars as the plans of the modules gave them.
    pub(super) planned_vars: BTreeMap<String, String>,
    pub(super) transaction: Option<Transaction>,
}

impl Session {
    /// What is noted of the machine of the last `BootOS`, with its name, if the host takes its place.
    pub(super) fn stand_in(&mut self) -> Option<(&str, &mut StandIn)> {
        let name = self.stand_in.as_ref()?;
        Some((name, self.desired.declared.stand_ins.entry(name.clone()).or_default()))
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").field("node", &self.node).finish_non_exhaustive()
    }
}
