//! What a change does with one app, and why.

use serde::Serialize;

use crate::install::compose::ServiceScope;

/// The least that will do for an app.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AppAction {
    Nothing,
    Reload,
    Restart,
    Replace,
    Install,
    Remove,
}

/// A reason that names an app or a module gives the first that applies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    Unchanged,
    New,
    KeptData,
    Dropped,
    Software,
    NewSystem,
    Migration,
    Adoption,
    RestoreData,
    RestoreBackup,
    Configuration,
    Files(Vec<String>),
    MachineRestart,
    /// This module does something new, which may touch any app.
    Module(String),
    /// This module, which comes before the app, gets other values.
    ModuleValues(String),
    /// This app names it in `writes`.
    WrittenBy(String),
    /// This app changes, and has no `writes`.
    Undeclared(String),
    WritesTo(String),
    /// It has no `writes`, and this app's data may change.
    MayWriteTo(String),
    /// Its manager stops it together with this app.
    After(String),
    Trouble(String),
}

impl Reason {
    /// Whether it is a change of this app that has come back to it.
    pub(super) fn comes_from(&self, app: &str) -> bool {
        matches!(self, Self::Undeclared(cause) | Self::MayWriteTo(cause) if cause == app)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub action: AppAction,
    pub reason: Reason,
    /// The installed app is taken down.
    pub stops: bool,
    pub snapshot: bool,
    /// Its `migrate` hook runs.
    pub migrate: bool,
    /// Its `configure` hook runs, for which it cannot keep running.
    pub configure: bool,
    /// Its `check` hook runs.
    pub check: bool,
    /// Its packages, or its machine's, are installed.
    pub packages: bool,
    /// Its data passes to the new release as it is, since the app has `writes` and keeps its software.
    pub carries_data: bool,
    /// For a Compose project that stays one.
    pub services: ServiceScope,
}

impl Decision {
    pub(super) const fn new(action: AppAction, reason: Reason) -> Self {
        let (stops, snapshot, migrate, check, packages, carries_data) = (false, false, false, false, false, false);
        let services = ServiceScope::empty();
        Self { action, reason, stops, snapshot, migrate, configure: false, check, packages, carries_data, services }
    }

    /// Whether the app's process lives through the change.
    pub(crate) fn keeps_running(&self) -> bool {
        matches!(self.action, AppAction::Nothing | AppAction::Reload)
    }

    /// Whether the app may do to data what it has not done before.
    pub(super) fn may_write(&self) -> bool {
        matches!(self.action, AppAction::Install | AppAction::Replace)
            || matches!(self.reason, Reason::Migration | Reason::Adoption)
    }
}
