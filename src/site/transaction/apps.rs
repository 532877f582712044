//! One app within a transaction: left alone, reloaded, or stopped, switched, migrated and started.

use anyhow::{Context, Result, ensure};

use super::context::Transaction;
use super::{claims, edits, hooks, packages, preparation, quiesce, reload, restore, software};
use crate::event;
use crate::install::{Condition, Op, Owned, Variables};
use crate::net::Port;
use crate::product::part;
use crate::runtime::{self, App, Strategy};
use crate::site::declarations::DeclaredApp;
use crate::site::desired::DesiredState;
use crate::site::handle::Site;
use crate::site::journal::{Operation, Task};
use crate::site::plan::AppAction;
use crate::site::release::Intent;
use crate::site::volumes;

/// Brings an app on a node that is up to its wanted state. The first step of a group does that for all its apps.
pub(crate) fn install_app(
    tx: &mut Transaction,
    desired: &DesiredState,
    declared: &DeclaredApp,
    names: &Variables,
) -> Result<App> {
    let id = (declared.node.clone(), declared.spec.name.clone());
    if !tx.installed_ahead.contains_key(&id) {
        let group = std::iter::once(declared).chain(desired.declared.followers(declared));
        let changed: Vec<_> = group.map(|declared| change(tx, desired, declared, names)).collect::<Result<_>>()?;
        for (app, is_starting) in changed {
            if is_starting {
                crate::site::groups::await_start(&mut tx.site, &app)?;
                software::accept_changes(tx, &app)?;
                warn_of_loopback(&mut tx.site, &app)?;
            }
            tx.installed_ahead.insert(app.id(), app);
        }
    }
    tx.installed_ahead.remove(&id).context("the app is not in its own group")
}

/// Does the least that will do for an app. Says whether it has been started, and is yet to be found healthy.
fn change(
    tx: &mut Transaction,
    desired: &DesiredState,
    declared: &DeclaredApp,
    names: &Variables,
) -> Result<(App, bool)> {
    let (node, name) = (&declared.node, &declared.spec.name);
    let app = preparation::resolve(tx, desired, declared, names)?;
    if !claims::is_claimed(tx, node, name) {
        claims::claim_data(tx, desired, node)?;
    }
    let is_starting = match tx.installed(node, name) {
        Some(old) if can_keep_running(tx, &old, &app)? => {
            if old.plan.files != app.plan.files {
                preparation::prepare_all(tx, desired, names)?;
                preparation::check(tx, desired, &app, names, Some(&old))?;
                reload::reload(tx, &old, &app)?;
            }
            keep(tx, desired, &app)?;
            false
        }
        installed => {
            preparation::prepare_app(tx, desired, &app, names)?;
            quiesce::quiesce(tx, desired)?;
            quiesce::snapshot(tx, desired, node)?;
            if let Some(old) = installed.filter(|old| runtime::class_of(old).strategy == Strategy::Recreate) {
                take_down(tx, desired, &old, &app)?;
            }
            software::stage(tx, desired, &app, true)?;
            for part in desired.machine_packages(node).into_iter().chain([part::app_packages(name)]) {
                packages::install(tx, desired, node, part)?;
            }
            if app.plan.loads_images() {
                tx.site.runtime(&app).load_images(&desired.payload)?;
            }
            deploy(tx, desired, &app, names)?;
            true
        }
    };
    tx.next.apps.retain(|other| !other.is(node, name));
    tx.next.apps.push(app.clone());
    Ok((app, is_starting))
}

/// Whether the installed app is whole and healthy, and differs from the wanted one by no more than a reload takes up.
/// The plan could not know every var, nor what has happened since.
fn can_keep_running(tx: &mut Transaction, old: &App, new: &App) -> Result<bool> {
    let decision = tx.scope.get(&new.node, new.name());
    let is_planned = tx.differs
        && (decision.stops || decision.migrate || decision.configure || decision.action == AppAction::Replace);
    let suits = old.plan.runs_as(&new.plan) && (old.plan.files == new.plan.files || new.plan.reload.is_some());
    if is_planned || !suits || is_blank(tx, new) || tx.has_stopped(old) || has_begun(tx, new) {
        return Ok(false);
    }
    let is_swapped = reload::has_swapped(tx, new);
    let mut runtime = tx.site.runtime(old);
    Ok((is_swapped || runtime.drift()?.is_none())
        && (runtime.probe(false)? == Condition::Healthy || runtime.wait_healthy().is_ok()))
}

/// Whether `init` is due on an empty folder that has taken the place of the app's data.
fn is_blank(tx: &Transaction, app: &App) -> bool {
    tx.site.state().data(&app.node, app.name()).is_some_and(|data| data.volume.is_blank())
}

/// Takes an app that keeps running into the new release. No hook is due for it.
fn keep(tx: &mut Transaction, desired: &DesiredState, app: &App) -> Result<()> {
    if !tx.differs {
        return Ok(());
    }
    hooks::init_or_migrate(tx, desired, app)?;
    let [before, now] = [tx.site.state(), &tx.next].map(|state| Some(&state.data(&app.node, app.name())?.volume));
    // The data may be on a new mount, which the service is to wait for.
    if before != now { tx.site.runtime(app).activate() } else { Ok(()) }
}

/// Stops and removes the installed app. One that is only in trouble needs no snapshot.
fn take_down(tx: &mut Transaction, desired: &DesiredState, old: &App, new: &App) -> Result<()> {
    let differs = !old.plan.runs_as(&new.plan) || old.plan.files != new.plan.files || is_blank(tx, new);
    if tx.differs && !tx.has_stopped(old) {
        let cause = if differs { "it has changed" } else { "it is no longer whole and healthy" };
        tx.site.events().warn(format!("{} is restarted too: since the plan was made, {cause}", old.name()));
    }
    if differs {
        quiesce::add_app(tx, desired, old)?;
    }
    quiesce::stop(tx, old)?;
    let old = tx.narrowed(old);
    tx.site.runtime(&old).remove()
}

/// Removes the apps that the release no longer has. Their data stays.
pub(super) fn remove_dropped(tx: &mut Transaction, desired: &DesiredState) -> Result<()> {
    quiesce::quiesce(tx, desired)?;
    for app in tx.site.state().apps.clone() {
        let reachable = app.node.machine().is_none_or(|name| tx.up.contains(name)) && !tx.has_new_system(&app.node);
        if reachable && tx.next.app(&app.node, app.name()).is_none() {
            quiesce::stop(tx, &app)?;
            edits::remove_app(&mut tx.site, &app)?;
        }
    }
    Ok(())
}

/// Takes an app whose software is in place to a service that is starting.
fn deploy(tx: &mut Transaction, desired: &DesiredState, app: &App, names: &Variables) -> Result<()> {
    let (node, name, events) = (&app.node, app.name(), tx.site.events().clone());
    let class = runtime::class_of(app);
    if class.uses_node {
        events.task(format!("Installing {name} on {node}"));
        claim(tx, desired, app)?;
        preparation::add_account(tx, app)?;
    }
    // An undo goes last first, and must have removed the new files when it gives the edits their names back.
    let (old, new_system) = (tx.site.state().app(node, name).map(|old| old.plan.clone()), tx.has_new_system(node));
    let begun = has_begun(tx, app) || reload::has_swapped(tx, app);
    if class.uses_node && !new_system {
        edits::save(&mut tx.site, node, old.as_ref(), Some(&app.plan), begun)?;
    }
    take_over(tx, desired, app)?;
    restore::put_back(tx, desired, app, &|tx, other| preparation::resolve(tx, desired, other, names))?;
    let narrowed = tx.narrowed(app);
    let mut journalled = narrowed.plan.without_secrets();
    if tx.scope.get(node, name).carries_data {
        journalled.hooks.migrate.clear();
    }
    tx.record(node, Operation::Activate(Box::new(journalled)))?;
    // A new system is dropped whole. Until it is journalled, a resumed run would take the edits for someone else's.
    if new_system {
        tx.site.executor(node).call::<()>(Op::UnstashEdits(name.to_owned()))?;
        edits::save(&mut tx.site, node, old.as_ref(), Some(&app.plan), begun)?;
    }
    tx.site.runtime(app).prepare()?;
    hooks::init_or_migrate(tx, desired, app)?;
    preparation::check(tx, desired, app, names, Some(app))?;

    event::safe_point()?;
    events.task(match class.strategy {
        Strategy::Recreate => start_title(name),
        Strategy::Rolling => format!("Rolling out {name}"),
    });
    tx.release.migrated |= tx.scope.get(node, name).services.migrates && tx.site.state().is_new_release(&tx.release);
    let goes_back = matches!(tx.release.intent, Intent::Rollback { .. });
    let mut runtime = tx.site.runtime(&narrowed);
    if goes_back { runtime.roll_back() } else { runtime.activate() }
}

/// The title of the task that lasts until an app is healthy.
pub(crate) fn start_title(app: &str) -> String {
    format!("Starting {app} and waiting until it is healthy")
}

/// Takes the place of what someone ran by hand, if the operator has said so.
fn take_over(tx: &mut Transaction, desired: &DesiredState, app: &App) -> Result<()> {
    let (node, name) = (&app.node, app.name());
    if !desired.adopts(node, name) || !tx.site.runtime(app).is_run_by_hand()? {
        return Ok(());
    }
    tx.once(Task::TakeOver { node: node.clone(), app: name.to_owned() }, |tx| {
        tx.site.events().task(format!("Taking over {name}, with its data"));
        tx.record(node, Operation::TakeOver(Box::new(app.plan.without_secrets())))?;
        tx.site.runtime(app).take_over()
    })
}

/// Whether an interrupted run had begun to put this app in place.
fn has_begun(tx: &Transaction, app: &App) -> bool {
    tx.operations(&app.node).any(|done| matches!(done, Operation::Activate(begun) if begun.name() == app.name()))
}

/// Makes sure that nothing of someone else's is in an app's way. The host was examined in preflight; a machine can be
/// only now.
fn claim(tx: &mut Transaction, desired: &DesiredState, app: &App) -> Result<()> {
    let (node, name) = (&app.node, app.name());
    if node.is_host() || has_begun(tx, app) {
        return Ok(());
    }
    let names_user = desired.declared.app(node, name).is_some_and(|declared| declared.spec.user.is_some());
    let has_data = tx.site.state().data(node, name).is_some();
    let (ours, files) = (has_data && !tx.has_new_system(node), tx.site.state().config_files(node, name));
    let adopted = volumes::record(&tx.site, node, name).is_some_and(|record| record.is_adopted());
    let (folders, account) = (ours || (adopted && !tx.has_new_system(node)), ours || adopted || names_user);
    let service = !tx.scope.get(node, name).services.spared.is_empty();
    let owned = Owned { software: true, service, folders, files, account, adopts: desired.adopts(node, name) };
    let problems = tx.site.runtime(app).conflicts(&owned)?;
    ensure!(problems.is_empty(), "on {node}, {}", problems.join("; "));
    Ok(())
}

fn warn_of_loopback(site: &mut Site, App { node, plan }: &App) -> Result<()> {
    let Some(machine) = site.machine_of(node).filter(|machine| !machine.info().shares_host_network) else {
        return Ok(());
    };
    let published = machine.info().forwards.iter().map(|forward| forward.guest_port());
    let published = published.filter(|port| plan.service.all_ports().contains(port)).collect();
    for port in site.executor(node).call::<Vec<Port>>(Op::LoopbackOnly(published))? {
        site.events().warn(format!(
            "{} listens on port {port} at its machine's loopback address only, so the published port cannot reach it; \
             have it listen on 0.0.0.0",
            plan.name()
        ));
    }
    Ok(())
}
