//! Whether an app's `configure` hook is due, and from which values.

use std::collections::BTreeMap;

use crate::install::ValueChange;
use crate::runtime::App;
use crate::site::answers::Answers;
use crate::site::desired::DesiredState;
use crate::site::state::State;
use crate::text::Bytes;

/// The values that the app's data has been set up for, and those that it is to have, if the two differ.
pub(crate) fn value_change(installed: &State, desired: &DesiredState, app: &App) -> Option<ValueChange> {
    let new = &app.plan.configure.as_ref()?.values;
    let mut earlier = match desired.backup.as_ref().filter(|_| desired.restored(app.name()).is_some()) {
        Some(backup) => {
            Answers { given: backup.contents.answers.clone(), ..<_>::default() }.names(&desired.product).known
        }
        None => values_of_data(installed, desired, app)?,
    };
    // A value that a release brings has not changed.
    let old = new.iter().map(|(name, value)| (name.clone(), earlier.remove(name).unwrap_or_else(|| value.clone())));
    Some(ValueChange { old: old.collect(), new: new.clone() }).filter(|change| change.old != change.new)
}

/// The values that the site's own data has, if the app has any.
fn values_of_data(installed: &State, desired: &DesiredState, app: &App) -> Option<BTreeMap<String, Bytes>> {
    installed.data(&app.node, app.name())?;
    let from_snapshot = is_restored(installed, desired, app);
    let release = if from_snapshot { installed.previous.as_ref() } else { installed.latest() }?;
    let mut values = release.answers.names(&desired.product).known;
    // The installed release may have had other defaults.
    let hook = installed.app(&app.node, app.name()).and_then(|old| old.plan.configure.as_ref());
    values.extend(hook.filter(|_| !from_snapshot).into_iter().flat_map(|hook| hook.values.clone()));
    Some(values)
}

/// Whether a rollback puts back data that the hook may have changed: the app's own, or that of an app which it needs.
pub(super) fn is_restored(installed: &State, desired: &DesiredState, app: &App) -> bool {
    let mut names = desired.declared.needed_by(&app.node, app.name());
    names.push(app.name());
    let has_snapshot = |name: &&str| installed.data(&app.node, name).is_some_and(|data| data.snapshot.is_some());
    desired.intent.restores_data() && names.iter().any(has_snapshot)
}
