//! Getting an app's release onto its node.

use anyhow::{Result, bail};

use super::context::Transaction;
use crate::install::{AppPlan, NewRelease, Op, Staged, Variables};
use crate::runtime::{self, App, Node};
use crate::site::desired::DesiredState;
use crate::site::journal::Operation;

/// Unfolds the release of every app of a node, while the old ones still run.
pub(super) fn stage_all(tx: &mut Transaction, desired: &DesiredState, node: &Node, names: &Variables) -> Result<()> {
    for declared in desired.declared.apps_on(node) {
        let app = desired.preview_app(declared, names, tx.site.layout())?;
        stage(tx, desired, &app, false)?;
    }
    Ok(())
}

/// Unfolds an app's release unless it is there and whole. One that is in use is replaced only once it is `stopped`.
pub(super) fn stage(tx: &mut Transaction, desired: &DesiredState, app: &App, stopped: bool) -> Result<()> {
    if !runtime::class_of(app).uses_node {
        return Ok(());
    }
    let (node, name, AppPlan { release, part, .. }) = (&app.node, app.name(), &app.plan);
    let installed = tx.installed(node, name);
    let in_use = !stopped && installed.as_ref().is_some_and(|old| old.plan.release == *release);
    let begun = tx.operations(node).any(|done| matches!(done, Operation::Stage(staged) if staged == name));
    match tx.site.executor(node).call(Op::Staged { app: name.to_owned(), release: release.clone() })? {
        Staged::Nothing => {}
        _ if installed.is_none() && !begun => {
            bail!("on {node}, the software folder of {name} holds something else; have the app renamed")
        }
        Staged::Whole => return Ok(()),
        _ if in_use => return Ok(()),
        Staged::Other | Staged::Damaged(_) => {}
    }
    tx.record(node, Operation::Stage(name.to_owned()))?;
    let bytes = desired.payload.measure(part)?.unwrap_or_default().packed_bytes;
    tx.site.events().transfer(format!("Unpacking {name}"), bytes);
    let hooks = desired.declared.app(node, name).map(|declared| declared.spec.hooks.clone()).unwrap_or_default();
    let op = Op::Stage(NewRelease::of(&app.plan, &hooks, installed.as_ref().map(|old| &old.plan)));
    let printed: String = tx.site.executor(node).call_with(op, &[], &desired.payload)?;
    tx.site.events().log(name, &printed);
    Ok(())
}

/// What an app and its hooks have changed in its release on the way to being healthy is no damage.
pub(super) fn accept_changes(tx: &mut Transaction, app: &App) -> Result<()> {
    if !runtime::class_of(app).uses_node {
        return Ok(());
    }
    tx.site
        .executor(&app.node)
        .call(Op::AcceptChanges { app: app.name().to_owned(), release: app.plan.release.clone() })
}
