//! All that can fail without a stop, done before one: unpacking, loading images, and the `check` hook.

use anyhow::{Context, Result, ensure};

use super::context::Transaction;
use super::{claims, packages, restore, software};
use crate::install::{Check, Op, Variables, is_image_only};
use crate::runtime::{self, App, Node};
use crate::site::declarations::DeclaredApp;
use crate::site::desired::DesiredState;
use crate::site::journal::{Operation, Task};
use crate::site::plan::AppAction;
use crate::site::{needs, volumes};

/// A declared app under the manager that its node has.
pub(super) fn resolve(
    tx: &mut Transaction,
    desired: &DesiredState,
    declared: &DeclaredApp,
    names: &Variables,
) -> Result<App> {
    let node = &declared.node;
    let manager = match node {
        Node::Host => tx.release.manager,
        Node::Machine(_) if is_image_only(&declared.spec, &desired.payload) => {
            tx.site.executor(node).call(Op::ImageManager)?
        }
        Node::Machine(_) => tx.site.executor(node).call(Op::Manager)?,
    };
    desired.resolve_app(declared, names, &node.layout(tx.site.layout()), manager)
}

/// Prepares every app that the change touches, on every node, unless it waits for a machine or a module.
pub(super) fn prepare_all(tx: &mut Transaction, desired: &DesiredState, names: &Variables) -> Result<()> {
    let is_due = tx.differs && tx.site.state().current.is_some() && !tx.has_ended(&Task::Quiesce);
    if !is_due || std::mem::replace(&mut tx.prepared.all, true) {
        return Ok(());
    }
    let applied = tx.next.modules.iter().filter(|module| module.last == tx.next.generation).count();
    let to_come = tx.scope.new_modules().iter().filter(|index| **index >= applied);
    let to_come: Vec<_> = to_come.filter_map(|index| desired.declared.modules.get(*index)).collect();
    for (index, declared) in desired.declared.apps.iter().enumerate().skip(tx.next.apps.len()) {
        let (node, name) = (&declared.node, &declared.spec.name);
        let waits = to_come.iter().any(|module| module.node == *node && module.earlier_apps <= index);
        if waits || !tx.scope.is_ready(node) || tx.scope.get(node, name).action == AppAction::Nothing {
            continue;
        }
        if !claims::is_claimed(tx, node, name) {
            claims::claim_data(tx, desired, node)?;
        }
        // A var that a later step gives is unknown. Any other failure comes again at the app's own step.
        match resolve(tx, desired, declared, names) {
            Ok(app) => prepare_one(tx, desired, &app, names)?,
            Err(_) => unpack(tx, desired, node, names)?,
        }
    }
    Ok(())
}

/// At an app's own step: prepares it, and all the others if this is the first.
pub(super) fn prepare_app(tx: &mut Transaction, desired: &DesiredState, app: &App, names: &Variables) -> Result<()> {
    prepare_all(tx, desired, names)?;
    prepare_one(tx, desired, app, names)
}

fn prepare_one(tx: &mut Transaction, desired: &DesiredState, app: &App, names: &Variables) -> Result<()> {
    if tx.prepared.apps.get(&app.id()) == Some(app) {
        return Ok(());
    }
    let (node, name) = (&app.node, app.name());
    check_needs(tx, desired, app)?;
    unpack(tx, desired, node, names)?;
    let installed = tx.installed(node, name);
    // An app's first packages may bring what loads its images.
    let is_due = installed.as_ref().map_or(!tx.scope.get(node, name).packages, |old| !old.plan.runs_as(&app.plan));
    if app.plan.loads_images() && is_due {
        software::stage(tx, desired, app, false)?;
        tx.site.runtime(app).load_images(&desired.payload)?;
    }
    restore::stage_if_ready(tx, desired, app)?;
    // Otherwise the hook needs packages, an account or data that come only with the app's own step.
    let is_fresh = || volumes::claim(&tx.site, node, name).is_some_and(|claim| !claim.adopts());
    let can_check = match &installed {
        _ if !tx.scope.get(node, name).check || tx.scope.get(node, name).packages => false,
        Some(old) => old.plan.service.user == app.plan.service.user,
        None => node.is_host() && tx.site.state().current.is_some() && app.plan.hooks.init.is_empty() && is_fresh(),
    };
    if can_check {
        add_account(tx, app)?;
        check(tx, desired, app, names, installed.as_ref())?;
    }
    tx.prepared.apps.insert(app.id(), app.clone());
    Ok(())
}

/// Unpacks a node's packages and the releases of its apps.
fn unpack(tx: &mut Transaction, desired: &DesiredState, node: &Node, names: &Variables) -> Result<()> {
    if tx.prepared.nodes.insert(node.clone()) {
        packages::prepare(tx, desired, node)?;
        software::stage_all(tx, desired, node, names)?;
    }
    Ok(())
}

/// Runs an app's `check` hook, unless it has judged just this already. `live` is the app whose files are in place.
pub(super) fn check(
    tx: &mut Transaction,
    desired: &DesiredState,
    app: &App,
    names: &Variables,
    live: Option<&App>,
) -> Result<()> {
    let (node, name) = (&app.node, app.name());
    let Some(declared) = desired.declared.app(node, name).filter(|it| !it.spec.hooks.check.is_empty()) else {
        return Ok(());
    };
    let is_same = |old: App| old.plan.runs_as(&app.plan) && old.plan.files == app.plan.files;
    let is_due = tx.scope.get(node, name).check || !tx.installed(node, name).is_some_and(is_same);
    if !is_due || !runtime::class_of(app).uses_node || tx.prepared.checks.get(&app.id()) == Some(app) {
        return Ok(());
    }
    tx.site.events().task(format!("Running the check hook of {name}"));
    let layout = node.layout(tx.site.layout()).staged(&app.plan.release);
    let check = Check {
        staged: desired.resolve_app(declared, names, &layout, app.plan.manager)?.plan,
        live: live.map(|live| live.plan.clone()),
        replaced: live.map(|live| app.plan.files_differing_from(&live.plan)).unwrap_or_default(),
    };
    let printed: Result<String> = tx.site.executor(node).call(Op::Check(Box::new(check)));
    tx.site.events().log(name, &printed.with_context(|| format!("the check hook of {name}"))?);
    tx.prepared.checks.insert(app.id(), app.clone());
    Ok(())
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

pub(super) fn add_account(tx: &mut Transaction, App { node, plan }: &App) -> Result<()> {
    let Some(account) = &plan.service.user else { return Ok(()) };
    if tx.site.executor(node).call(Op::HasAccount(account.clone()))? {
        return Ok(());
    }
    tx.record(node, Operation::Account { name: account.clone(), app: plan.name().to_owned() })?;
    tx.site.executor(node).call(Op::AddAccount { name: account.clone(), app: plan.name().to_owned() })
}
