//! What the steps of one run share.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;

use super::session::{REAL_RUN, Session};
use crate::install::Variables;
use crate::layout::Layout;
use crate::machine::Host;
use crate::site::DesiredState;
use crate::site::transaction::{self, Transaction};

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
    /// The built-in modules' own state. It is public only so that `..Default::default()` can fill it.
    #[doc(hidden)]
    pub session: Session,
}

impl RunContext {
    /// Names the product that the flow installs. Without a name it is `site`.
    ///
    /// Each real run is a new release of its product, and removes the apps that only earlier releases had. Flows with
    /// different product names share a root and leave each other's apps alone.
    #[must_use]
    pub fn with_product(mut self, name: impl Into<String>) -> Self {
        self.session.desired.product.name = name.into();
        self
    }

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
        Ok(Host::new(self.layout()?, &self.session.desired.product.name, None, self.session.events.clone()))
    }

    pub(super) fn names(&self) -> Variables {
        Variables {
            lenient: self.session.planning || (!self.boot && self.work_dir.is_none()),
            ..self.session.desired.names(&self.vars, &self.session.events)
        }
    }

    /// The transaction under way, and the state that it leads to.
    pub(super) fn transaction(&mut self) -> Result<(&mut Transaction, &DesiredState)> {
        let tx = self
            .session
            .transaction
            .as_mut()
            .context("with `boot` on, a built-in module runs only through `run_flow`")?;
        Ok((tx, &self.session.desired))
    }

    /// Brings a declared machine up, and takes the vars that it gives.
    pub(super) fn bring_up(&mut self, machine: &str) -> Result<()> {
        let names = self.names();
        let (tx, desired) = self.transaction()?;
        transaction::bring_up(tx, desired, machine, &names)?;
        let vars = tx.site.machine(machine).map(|machine| machine.vars(&tx.site.host)).transpose()?;
        self.vars.extend(vars.unwrap_or_default());
        Ok(())
    }

    /// What keeps a step from acting on the current machine.
    pub(super) fn lacks(&self) -> Vec<String> {
        self.session.lacks.iter().cloned().chain((!self.boot).then(|| REAL_RUN.to_owned())).collect()
    }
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
