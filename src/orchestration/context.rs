//! What the steps of one run share.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;

use crate::event::Events;
use crate::install::Names;
use crate::layout::Layout;
use crate::link::Stub;
use crate::site::{Change, Order, Place};

/// The settings and results of one run. Build it with `..Default::default()`.
#[derive(Debug, Default)]
pub struct RunContext {
    /// The root under which apps are installed. With `boot` on and none given, it is the machine's own.
    pub work_dir: Option<PathBuf>,
    /// Whether machines and services are really started. The run is then journalled, and a failure undoes it.
    pub boot: bool,
    /// What steps leave for later ones, and for `${{ name }}`.
    pub vars: BTreeMap<String, String>,
    /// One row for each step that has run.
    pub trace: Vec<Dispatch>,
    /// The built-in modules' own state.
    #[doc(hidden)]
    pub session: Session,
}

/// One step that has run.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Dispatch {
    /// Its place in the flow, from 0.
    pub index: usize,
    /// Its name in the flow, such as `BootOS`.
    pub step: String,
    /// The kind of the module that ran it, such as `KvmBoot`.
    pub kind: String,
    /// What came of it.
    pub outcome: StepOutcome,
}

/// What came of a step.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StepOutcome {
    /// Whether its work was done.
    pub real: bool,
    /// What it lacked, if its work was not done.
    pub needs: Vec<String>,
    /// One line for people.
    pub summary: String,
    /// Details for programs.
    pub data: Value,
}

impl StepOutcome {
    /// The step's work is done.
    pub fn done(summary: impl Into<String>) -> Self {
        Self { real: true, summary: summary.into(), ..Self::default() }
    }

    /// The step's work is not done, for lack of `needs`. It is done if that is empty.
    pub fn lacking<S: Into<String>>(summary: impl Into<String>, needs: impl IntoIterator<Item = S>) -> Self {
        let needs: Vec<String> = needs.into_iter().map(Into::into).collect();
        Self { real: needs.is_empty(), needs, summary: summary.into(), data: Value::Null }
    }

    /// Adds details for programs.
    #[must_use]
    pub fn with_data(self, data: Value) -> Self {
        Self { data, ..self }
    }
}

#[derive(Default)]
pub struct Session {
    pub order: Order,
    pub events: Events,
    pub stub: Option<Stub>,
    /// Takes the place of `work_dir`.
    pub layout: Option<Layout>,
    /// The machine of the last `BootOS`.
    pub(crate) place: Place,
    /// What it would take to start that machine, beyond what was declared.
    pub(crate) lacks: Vec<String>,
    /// A machine whose outputs later steps may need, and that is not up yet.
    pub(crate) due: Option<String>,
    pub(crate) step: usize,
    /// No step has run yet, so the vars that modules will give may be missing.
    pub(crate) planning: bool,
    /// The vars as the plans of the modules gave them.
    pub(crate) planned_vars: BTreeMap<String, String>,
    pub(crate) change: Option<Change>,
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").field("place", &self.place).finish_non_exhaustive()
    }
}

impl RunContext {
    /// Where the host's apps go.
    pub(crate) fn layout(&self) -> Result<Layout> {
        match (&self.session.layout, &self.work_dir) {
            (Some(layout), _) => Ok(layout.clone()),
            (None, Some(root)) => Ok(Layout::new(root)),
            (None, None) if self.boot => Layout::for_current_user(),
            (None, None) => Ok(Layout::new("/")),
        }
    }

    pub(crate) fn names(&self) -> Names {
        Names {
            lenient: self.session.planning || (!self.boot && self.work_dir.is_none()),
            ..self.session.order.names(&self.vars, &self.session.events)
        }
    }

    /// The change under way, and the order that it carries out.
    pub(crate) fn change(&mut self) -> Result<(&mut Change, &Order)> {
        let change =
            self.session.change.as_mut().context("with `boot` on, a built-in module runs only through `run_flow`")?;
        Ok((change, &self.session.order))
    }

    /// Brings a declared machine up, and takes the vars that it gives.
    pub(crate) fn bring_up(&mut self, machine: &str) -> Result<()> {
        let names = self.names();
        let (change, order) = self.change()?;
        change.bring_up(order, machine, &names)?;
        let vars = change.vars_of(machine)?;
        self.vars.extend(vars);
        Ok(())
    }

    /// What keeps a step from acting on the current machine.
    pub(crate) fn lacks(&self) -> Vec<String> {
        self.session
            .lacks
            .iter()
            .cloned()
            .chain((!self.boot).then(|| "a real run (`boot` is off)".to_owned()))
            .collect()
    }
}
