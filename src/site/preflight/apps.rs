//! Whether the host's apps can run, there or in its cluster. A machine's apps are examined once it is up.

use anyhow::Result;

use crate::cluster::Coming;
use crate::install::Owned;
use crate::install::needs::When;
use crate::product::part;
use crate::runtime::{self, App, Preflight};
use crate::service::kubernetes::Access;
use crate::site::cluster_settings::PREFIX;
use crate::site::handle::Site;
use crate::site::needs;
use crate::site::plan::{Action, Change, Plan, Resolved};
use crate::site::state::State;

pub(super) fn check(site: &mut Site, wanted: &Resolved, clean: bool, plan: &mut Plan) -> Result<()> {
    check_cluster(site, wanted, plan);
    let mut coming = Coming::default();
    for app in wanted.apps.iter().filter(|app| app.node.is_host()) {
        let name = app.name();
        if app.plan.compose.is_some() && site.store.cluster().is_some() {
            plan.problems.push(format!("app {name} is a Compose project, which cannot run in a cluster"));
            continue;
        }
        if runtime::class_of(app).uses_node == site.store.cluster().is_some() {
            plan.problems.push(format!(
                "app {name} would run under {}, but a product is in a cluster as a whole: give --service-manager kubernetes",
                app.plan.manager
            ));
            continue;
        }
        if let Some(problem) = site.state().app(&app.node, name).and_then(|old| changed_kind(old, app)) {
            plan.problems.push(problem);
            continue;
        }
        let known = Preflight {
            keeps_running: plan.scope.get(&app.node, name).keeps_running(),
            coming: coming.clone(),
            has_packages: wanted
                .desired
                .machine_packages(&app.node)
                .into_iter()
                .chain([part::app_packages(name)])
                .any(|part| wanted.desired.payload.has(&part)),
            owned: clean.then(|| owned(site.state(), wanted, app)),
        };
        plan.add(site.runtime(app).preflight(&known)?);
        if let Some(objects) = &app.plan.cluster {
            coming.kinds.extend(objects.spec.kinds.clone());
            coming.namespaces.extend(objects.spec.namespaces.clone());
        }
        check_needs(site, wanted, app, plan)?;

        let has_check = wanted.desired.declared.app(&app.node, name).is_some_and(|it| !it.spec.hooks.check.is_empty());
        if has_check && !runtime::class_of(app).uses_node {
            plan.warnings.push(format!("the check hook of {name} does not run in a cluster"));
        }
        if plan.scope.get(&app.node, name).migrate && !site.storage(&app.node, name).has_snapshots() {
            plan.warnings
                .push(format!("a failure cannot undo what `migrate` does to {name}: back its volume up first"));
        }
    }
    Ok(())
}

/// An app in a cluster is applied over its former self, which must therefore be of the same kind.
fn changed_kind(old: &App, new: &App) -> Option<String> {
    let kind = |app: &App| match app.plan.cluster.as_deref() {
        None => "a Deployment of Knarr's".to_owned(),
        Some(objects) if objects.spec.chart.is_none() => "a set of manifests".to_owned(),
        Some(chart) => format!("the Helm release {}", chart.release.as_deref().unwrap_or(app.name())),
    };
    let (name, was, is) = (new.name(), kind(old), kind(new));
    (was != is).then(|| {
        format!("app {name} is {was}, and cannot become {is}: uninstall the product first, which keeps its data")
    })
}

/// For an app that the plan starts anew.
fn check_needs(site: &mut Site, wanted: &Resolved, app: &App, plan: &mut Plan) -> Result<()> {
    let due_hooks = plan.changes.iter().find_map(|change| match change {
        Change::App { name, init, decision, .. } if name == app.name() && !decision.keeps_running() => Some(
            [init.then_some(When::Init), decision.migrate.then_some(When::Migrate)].into_iter().flatten().collect(),
        ),
        Change::RepairApp { name, .. } if name == app.name() => Some(Vec::new()),
        _ => None,
    });
    let Some(due_hooks) = due_hooks else { return Ok(()) };
    let mut found = needs::check(site, wanted.desired, app, &due_hooks)?;
    // A module may yet install it. The transaction looks again.
    if wanted.desired.declared.modules.iter().any(|module| module.node.is_host()) {
        let hedged = found.problems.drain(..).map(|problem| format!("unless a module supplies it, {problem}"));
        found.warnings.extend(hedged);
    }
    plan.add(found);
    Ok(())
}

fn owned(state: &State, wanted: &Resolved, app: &App) -> Owned {
    let (App { node, plan }, name) = (app, app.name());
    let (installed, data) = (state.app(node, name), state.data(node, name));
    let names_user = wanted.desired.declared.app(node, name).is_some_and(|declared| declared.spec.user.is_some());
    Owned {
        software: installed.is_some(),
        service: installed.is_some_and(|old| old.plan.manager == plan.manager),
        folders: data.is_some() || wanted.desired.adopts(node, name),
        files: state.config_files(node, name),
        adopts: wanted.desired.adopts(node, name),
        account: names_user
            || wanted.desired.adopts(node, name)
            || data.is_some_and(|data| data.volume.is_adopted())
            || data.is_some_and(|data| plan.service.user.iter().all(|user| data.accounts.contains(user))),
    }
}

/// What holds for the product as a whole, if it is in a cluster or has settings for one.
fn check_cluster(site: &Site, wanted: &Resolved, plan: &mut Plan) {
    let Some(cluster) = site.store.cluster() else {
        let unused = wanted.desired.answers.settings(PREFIX);
        let warn = |(key, _)| format!("{PREFIX}.{key} has no effect without --service-manager kubernetes");
        return plan.warnings.extend(unused.map(warn));
    };
    let Access { context, namespace, .. } = cluster.access.clone();
    plan.changes.insert(0, Change::UseNamespace { context, namespace });
    plan.problems.extend(site.store.held_elsewhere().map(str::to_owned));
    if site.state().current.is_some() && plan.action != Action::Repair {
        plan.warnings
            .push("data in a cluster has no snapshot, so neither a failure nor a rollback puts it back".to_owned());
    }
    if wanted.desired.intent.restores_data() {
        plan.problems.push("Knarr has no snapshot of a volume claim: give --keep-data".to_owned());
    }
}
