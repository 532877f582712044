//! What the steps of one run share.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;

use super::session::Session;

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
