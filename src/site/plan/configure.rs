//! Whether an app's `configure` hook is due, and from which values.

use crate::install::ValueChange;
use crate::runtime::App;
use crate::site::desired::DesiredState;
use crate::site::state::State;

/// The values that the app's data has been set up for, and those that it is to have, if the two differ.
pub(crate) fn value_change(installed: &State, desired: &DesiredState, app: &App) -> Option<ValueChange> {
    let new = &app.plan.configure.as_ref()?.values;
    installed.data(&app.node, app.name())?;
    let from_snapshot = is_restored(installed, desired, app);
    let release = if from_snapshot { installed.previous.as_ref() } else { installed.latest() }?;
    let mut earlier = release.answers.names(&desired.product).known;
    // The installed release may have had other defaults.
    let hook = installed.app(&app.node, app.name()).and_then(|old| old.plan.configure.as_ref());
    earlier.extend(hook.filter(|_| !from_snapshot).into_iter().flat_map(|hook| hook.values.clone()));
    // A value that a release brings has not changed.
    let old = new.iter().map(|(name, value)| (name.clone(), earlier.remove(name).unwrap_or_else(|| value.clone())));
    Some(ValueChange { old: old.collect(), new: new.clone() }).filter(|change| change.old != change.new)
}

/// Whether a rollback puts back data that the hook may have changed: the app's own, or that of an app which it needs.
pub(super) fn is_restored(installed: &State, desired: &DesiredState, app: &App) -> bool {
    let mut names = desired.declared.needed_by(&app.node, app.name());
    names.push(app.name());
    let has_snapshot = |name: &&str| installed.data(&app.node, name).is_some_and(|data| data.snapshot.is_some());
    desired.intent.restores_data() && names.iter().any(has_snapshot)
}
