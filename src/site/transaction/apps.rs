//! One app within a transaction: stage, stop, snapshot, migrate, switch, check.

use anyhow::{Result, ensure};

use super::context::Transaction;
use super::{claims, edits, hooks, packages, quiesce, software};
use crate::event;
use crate::install::{Op, Owned, Variables, is_image_only};
use crate::net::Port;
use crate::product::part;
use crate::runtime::{self, App, Node, Strategy};
use crate::site::declarations::DeclaredApp;
use crate::site::desired::DesiredState;
use crate::site::handle::Site;
use crate::site::journal::Operation;
use crate::site::{needs, volumes};

/// Installs, starts and checks an app on a node that is up. In a repair, one that is whole and healthy is left alone.
pub(crate) fn install_app(
    tx: &mut Transaction,
    desired: &DesiredState,
    declared: &DeclaredApp,
    names: &Variables,
) -> Result<App> {
    let (node, name) = (&declared.node, &declared.spec.name);
    let manager = match node {
        Node::Host => tx.release.manager,
        Node::Machine(_) if is_image_only(&declared.spec, &desired.payload) => {
            tx.site.executor(node).call(Op::ImageManager)?
        }
        Node::Machine(_) => tx.site.executor(node).call(Op::Manager)?,
    };
    let app = desired.resolve_app(declared, names, &node.layout(tx.site.layout()), manager)?;
    claims::claim_data(tx, desired, node)?;
    let installed = tx.installed(node, name);
    let intact = !tx.differs
        && installed.as_ref() == Some(&app)
        && tx.site.runtime(&app).drift()?.is_none()
        && tx.site.runtime(&app).wait_healthy().is_ok();
    if !intact {
        check_needs(tx, desired, &app)?;
        packages::prepare(tx, desired, node)?;
        software::stage_all(tx, desired, node, names)?;
        quiesce::quiesce(tx, desired)?;
        quiesce::snapshot(tx, desired, node)?;
        if let Some(old) = installed.filter(|old| runtime::class_of(old).strategy == Strategy::Recreate) {
            quiesce::stop(tx, &old)?;
            tx.site.runtime(&old).remove()?;
        }
        software::stage(tx, desired, &app, true)?;
        packages::install(tx, desired, node, part::app_packages(name))?;
        deploy(tx, &app, declared.spec.user.is_some())?;
    }
    tx.next.apps.retain(|other| !other.is(node, name));
    tx.next.apps.push(app.clone());
    Ok(app)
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

/// Takes an app whose software is in place to a healthy service.
fn deploy(tx: &mut Transaction, app: &App, names_user: bool) -> Result<()> {
    let (node, name, events) = (&app.node, app.name(), tx.site.events().clone());
    let class = runtime::class_of(app);
    if class.uses_node {
        events.task(format!("Installing {name} on {node}"));
        claim(tx, app, names_user)?;
        add_account(tx, app)?;
    }
    // An undo goes last first, and must have removed the new files when it gives the edits their names back.
    let (old, new_system) = (tx.site.state().app(node, name).map(|old| old.plan.clone()), tx.has_new_system(node));
    let begun = has_begun(tx, app);
    if class.uses_node && !new_system {
        edits::save(&mut tx.site, node, old.as_ref(), Some(&app.plan), begun)?;
    }
    tx.record(node, Operation::Activate(Box::new(app.plan.without_secrets())))?;
    // A new system is dropped whole. Until it is journalled, a resumed run would take the edits for someone else's.
    if new_system {
        tx.site.executor(node).call::<()>(Op::UnstashEdits(name.to_owned()))?;
        edits::save(&mut tx.site, node, old.as_ref(), Some(&app.plan), begun)?;
    }
    tx.site.runtime(app).prepare()?;
    hooks::init_or_migrate(tx, app)?;

    event::safe_point()?;
    events.task(match class.strategy {
        Strategy::Recreate => format!("Starting {name}"),
        Strategy::Rolling => format!("Rolling out {name}"),
    });
    tx.site.runtime(app).activate()?;
    tx.site.runtime(app).wait_healthy()?;
    software::accept_changes(tx, app)?;
    warn_of_loopback(&mut tx.site, app)
}

/// Makes sure that the node has what the app cannot start without. Preflight could not look into a machine, nor know
/// what a module would bring.
fn check_needs(tx: &mut Transaction, desired: &DesiredState, app: &App) -> Result<()> {
    let mut found = needs::check(&mut tx.site, desired, app, &[])?;
    if !app.plan.service.limits.is_unset() && !app.node.is_host() {
        found.warnings.extend(tx.site.executor(&app.node).call::<Vec<String>>(Op::UnenforcedLimits(app.plan.clone()))?);
    }
    ensure!(found.problems.is_empty(), found.problems.join("; "));
    // The host's were in the plan.
    found.warnings.into_iter().filter(|_| !app.node.is_host()).for_each(|warning| tx.site.events().warn(warning));
    Ok(())
}

/// Whether an interrupted run had begun to put this app in place.
fn has_begun(tx: &Transaction, app: &App) -> bool {
    tx.operations(&app.node).any(|done| matches!(done, Operation::Activate(begun) if begun.name() == app.name()))
}

/// Makes sure that nothing of someone else's is in an app's way. The host was examined in preflight; a machine can be
/// only now.
fn claim(tx: &mut Transaction, app: &App, names_user: bool) -> Result<()> {
    let (node, name) = (&app.node, app.name());
    if node.is_host() || has_begun(tx, app) {
        return Ok(());
    }
    let has_data = tx.site.state().data(node, name).is_some();
    let (ours, files) = (has_data && !tx.has_new_system(node), tx.site.state().config_files(node, name));
    let adopted = volumes::record(&tx.site, node, name).is_some_and(|record| record.is_adopted());
    let (folders, account) = (ours || (adopted && !tx.has_new_system(node)), ours || adopted || names_user);
    let owned = Owned { software: true, service: false, folders, files, account };
    let problems = tx.site.runtime(app).conflicts(&owned)?;
    ensure!(problems.is_empty(), "on {node}, {}", problems.join("; "));
    Ok(())
}

fn add_account(tx: &mut Transaction, App { node, plan }: &App) -> Result<()> {
    let Some(account) = &plan.service.user else { return Ok(()) };
    if tx.site.executor(node).call(Op::HasAccount(account.clone()))? {
        return Ok(());
    }
    tx.record(node, Operation::Account { name: account.clone(), app: plan.name().to_owned() })?;
    tx.site.executor(node).call(Op::AddAccount { name: account.clone(), app: plan.name().to_owned() })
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
