//! The hooks that bring an app's data to its release.

use anyhow::{Context, Result};

use super::configure;
use super::context::Transaction;
use crate::runtime::App;
use crate::site::desired::DesiredState;
use crate::site::journal::{Operation, Task};
use crate::site::release::Intent;
use crate::site::state::Data;
use crate::site::volumes;

/// Runs `init` on new data, or `migrate` on data that another release left, and records whose data it is now.
/// `configure` comes before `migrate`, which logs in with the new values.
pub(super) fn init_or_migrate(tx: &mut Transaction, desired: &DesiredState, app: &App) -> Result<()> {
    let (node, name, hooks) = (&app.node, app.name(), &app.plan.hooks);
    let known = tx.site.state().data(node, name).cloned();
    let record = volumes::record(&tx.site, node, name).context("the app's data is not claimed")?;
    let is_new = match (&known, volumes::claim(&tx.site, node, name)) {
        _ if tx.restored.contains(name) => false,
        _ if tx.has_ended(&Task::TakeOver { node: node.clone(), app: name.to_owned() }) => false,
        (None, claim) => claim.is_none_or(|claim| !claim.adopts()),
        (Some(_), _) if record.is_blank() => {
            let ran = tx.has_ended(&Task::Init { node: node.clone(), app: name.to_owned() });
            ran || !tx.site.storage(node, name).inventory()?.has_data()
        }
        (Some(_), _) => false,
    };
    let is_carried = tx.scope.get(node, name).carries_data;
    let older = known.as_ref().filter(|data| !is_new && !is_carried && tx.site.state().migrates(&tx.release, data));
    let backup = desired.backup.as_ref().map(|it| &it.contents).filter(|_| tx.restored.contains(name));
    let from = backup.map_or(older.map(|data| &data.version), |it| it.migrates(name, &tx.release.payload));
    let from = from.map(ToString::to_string);

    let volume = tx.site.storage(node, name).refresh(record.owning(app.plan.owns.clone()))?;
    let mut data = Data { volume: volume.clone(), ..known.unwrap_or_else(|| Data::new(app, &tx.release, volume)) };
    // After `rollback --keep-data` the data is still the newer release's.
    let goes_back = matches!(tx.release.intent, Intent::Rollback { keeps_newer_data: false, .. });
    if is_new || is_carried || from.is_some() || goes_back {
        (data.version, data.payload) = (tx.release.version.clone(), tx.release.payload.clone());
    } else if let Some(restored) = desired.restored(name) {
        (data.version, data.payload) = (restored.version.clone(), restored.payload.clone());
    }
    data.accounts.extend(tx.operations(node).filter_map(|done| match done {
        Operation::Account { name: account, app } if app == name => Some(account.clone()),
        _ => None,
    }));
    tx.next.data.retain(|other| (&other.node, other.app.as_str()) != (node, name));
    tx.next.data.push(data);

    if !is_new {
        configure::run_if_due(tx, desired, app)?;
    }
    let (node, name) = (node.clone(), name.to_owned());
    match from {
        Some(from) if !hooks.migrate.is_empty() => {
            tx.release.migrated = true;
            tx.once(Task::Migrate { node, app: name }, |tx| run(tx, app, "migrate", &hooks.migrate, from))
        }
        None if is_new && !hooks.init.is_empty() => {
            tx.once(Task::Init { node, app: name }, |tx| run(tx, app, "init", &hooks.init, String::new()))
        }
        _ => Ok(()),
    }
}

/// The title of the task that is a hook's run.
pub(crate) fn hook_title(hook: &str, app: &str) -> String {
    format!("Running the {hook} hook of {app}")
}

fn run(tx: &mut Transaction, app: &App, hook: &str, argv: &[String], from_version: String) -> Result<()> {
    let name = app.name();
    tx.site.events().task(hook_title(hook, name));
    let env =
        [("KNARR_FROM_VERSION".to_owned(), from_version), ("KNARR_VERSION".to_owned(), tx.release.version.to_string())];
    let printed = tx.site.runtime(app).run_hook(argv, &env).with_context(|| format!("the {hook} hook of {name}"))?;
    tx.site.events().log(name, &printed);
    Ok(())
}
