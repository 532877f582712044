//! New files for an app that keeps running, and the way back.

use anyhow::{Context, Result};

use super::context::Transaction;
use super::edits;
use crate::install::{AppPlan, Condition, Op};
use crate::runtime::{App, Node};
use crate::site::handle::Site;
use crate::site::journal::{Entry, Operation};

/// An undo goes last first: it takes the new files away, gives the edits their names back, and only then reloads.
pub(super) fn reload(tx: &mut Transaction, old: &App, new: &App) -> Result<()> {
    let (node, name, begun) = (&new.node, new.name(), has_swapped(tx, new));
    let journalled = || Box::new(new.plan.without_secrets());
    tx.site.events().task(format!("Reloading {name}"));
    if !tx.operations(node).any(|done| matches!(done, Operation::Reload(plan) if plan.name() == name)) {
        tx.record(node, Operation::Reload(journalled()))?;
    }
    edits::save(&mut tx.site, node, Some(&old.plan), Some(&new.plan), begun)?;
    if !begun {
        tx.record(node, Operation::SwapFiles(journalled()))?;
    }
    swap(&mut tx.site, node, &old.plan, &new.plan)?;
    let printed = tx.site.runtime(new).reload().with_context(|| format!("reloading {name}"))?;
    tx.site.events().log(name, &printed);
    tx.site.runtime(new).wait_healthy().with_context(|| format!("after reloading {name}"))
}

/// Whether the app's new files may be in place.
pub(super) fn has_swapped(tx: &Transaction, app: &App) -> bool {
    tx.operations(&app.node).any(|done| matches!(done, Operation::SwapFiles(plan) if plan.name() == app.name()))
}

fn swap(site: &mut Site, node: &Node, from: &AppPlan, to: &AppPlan) -> Result<()> {
    site.executor(node).call(Op::SwapFiles { from: Box::new(from.clone()), to: Box::new(to.clone()) })
}

fn installed(site: &Site, node: &Node, name: &str) -> Result<App> {
    site.state().app(node, name).cloned().context("the journal names an app that is not installed")
}

/// Puts the old files back. The name of one whose edit was saved is left free for that.
pub(super) fn undo_swap(site: &mut Site, node: &Node, failed: &AppPlan) -> Result<()> {
    let old = installed(site, node, failed.name())?.plan;
    let (folder, mut unedited) = (node.layout(site.layout()).config_dir(old.name()), old.clone());
    for entry in site.entries() {
        if let Entry::SaveEdit { node: at, path, .. } = entry {
            unedited.files.retain(|name, _| at != node || folder.join(name) != *path);
        }
    }
    swap(site, node, failed, &unedited)?;
    if unedited == old { Ok(()) } else { swap(site, node, &old, &unedited) }
}

/// Has the app read its old files again. One that the new files have ended is started.
pub(super) fn undo_reload(site: &mut Site, node: &Node, failed: AppPlan) -> Result<()> {
    let mut old = installed(site, node, failed.name())?;
    old.plan.reload = old.plan.reload.or(failed.reload);
    let name = old.name();
    site.events().task(format!("Reloading {name} as it was"));
    let mut runtime = site.runtime(&old);
    match runtime.probe(false)? {
        Condition::Healthy | Condition::Unhealthy(_) => runtime.reload().map(drop).with_context(|| {
            format!(
                "{name} has its old files again, but could not be reloaded; restart it to be sure that it uses them"
            )
        }),
        _ => runtime.stop().and_then(|()| runtime.start()),
    }
}
