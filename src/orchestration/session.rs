//! What the engine and the built-in modules keep in a [`RunContext`], out of a caller's sight.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::RunContext;
use crate::event::Events;
use crate::install::Names;
use crate::layout::Layout;
use crate::link::Stub;
use crate::machine::Host;
use crate::site::{Change, Order, Place};

/// What every step that would start or change something needs while `boot` is off.
pub(super) const REAL_RUN: &str = "a real run (`boot` is off)";

/// It is `pub` only because `..Default::default()` needs every field of a [`RunContext`] to be. No path names it.
#[derive(Default)]
pub struct Session {
    pub(super) order: Order,
    pub(super) events: Events,
    pub(super) stub: Option<Stub>,
    /// Takes the place of `work_dir`.
    pub(super) layout: Option<Layout>,
    /// The machine of the last `BootOS`.
    pub(super) place: Place,
    /// What it would take to start that machine, beyond what was declared.
    pub(super) lacks: Vec<String>,
    /// A machine whose outputs later steps may need, and that is not up yet.
    pub(super) due: Option<String>,
    pub(super) step: usize,
    /// No step has run yet, so the vars that modules will give may be missing.
    pub(super) planning: bool,
    /// The vars as the plans of the modules gave them.
    pub(super) planned_vars: BTreeMap<String, String>,
    pub(super) change: Option<Change>,
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").field("place", &self.place).finish_non_exhaustive()
    }
}

impl RunContext {
    /// Where the host's apps go.
    pub(super) fn layout(&self) -> Result<Layout> {
        match (&self.session.layout, &self.work_dir) {
            (Some(layout), _) => Ok(layout.clone()),
            (None, Some(root)) => Ok(Layout::new(root)),
            (None, None) if self.boot => Layout::for_current_user(),
            (None, None) => Ok(Layout::new("/")),
        }
    }

    /// The host, for looking at a machine without starting it.
    pub(super) fn host(&self) -> Result<Host> {
        let (product, events) = (self.session.order.product.name.clone(), self.session.events.clone());
        Ok(Host { layout: self.layout()?, product, stub: None, events })
    }

    pub(super) fn names(&self) -> Names {
        Names {
            lenient: self.session.planning || (!self.boot && self.work_dir.is_none()),
            ..self.session.order.names(&self.vars, &self.session.events)
        }
    }

    /// The change under way, and the order that it carries out.
    pub(super) fn change(&mut self) -> Result<(&mut Change, &Order)> {
        let change =
            self.session.change.as_mut().context("with `boot` on, a built-in module runs only through `run_flow`")?;
        Ok((change, &self.session.order))
    }

    /// Brings a declared machine up, and takes the vars that it gives.
    pub(super) fn bring_up(&mut self, machine: &str) -> Result<()> {
        let names = self.names();
        let (change, order) = self.change()?;
        change.bring_up(order, machine, &names)?;
        let vars = change.vars_of(machine)?;
        self.vars.extend(vars);
        Ok(())
    }

    /// What keeps a step from acting on the current machine.
    pub(super) fn lacks(&self) -> Vec<String> {
        self.session.lacks.iter().cloned().chain((!self.boot).then(|| REAL_RUN.to_owned())).collect()
    }
}
