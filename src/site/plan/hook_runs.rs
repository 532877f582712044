//! What a plan says of the hooks `unpack` and `configure`.

use super::configure::{is_restored, value_change};
use super::model::{Account, Change};
use super::scope::Scope;
use super::wanted::Resolved;
use crate::runtime::App;
use crate::site::state::State;

/// The changes that name these hooks, for the apps that do not keep running.
pub(crate) fn hook_runs(installed: &State, wanted: &Resolved, scope: &Scope) -> Vec<Change> {
    let touched = wanted.apps.iter().filter(|app| !scope.get(&app.node, app.name()).keeps_running());
    touched.flat_map(|app| [unpack(wanted, app), configure(installed, wanted, app)]).flatten().collect()
}

fn unpack(wanted: &Resolved, app: &App) -> Option<Change> {
    let hooks = &wanted.desired.declared.app(&app.node, app.name())?.spec.hooks;
    let account = if wanted.by_root || !app.node.is_host() { Account::Root } else { Account::Installer };
    (!hooks.unpack.is_empty()).then(|| Change::UnpackHook { app: app.name().to_owned(), account })
}

fn configure(installed: &State, wanted: &Resolved, app: &App) -> Option<Change> {
    let values = value_change(installed, wanted.desired, app)?.changed_names();
    let from_snapshot = is_restored(installed, wanted.desired, app);
    Some(Change::ConfigureHook { app: app.name().to_owned(), values, from_snapshot })
}
