//! The changes that lead from the installed state to the desired one.

use std::cmp::Ordering;

use anyhow::Result;

use super::model::{Account, Action, Change};
use super::scope::Scope;
use super::wanted::Resolved;
use crate::machine::{Machine, Transition};
use crate::product::part;
use crate::runtime::{self, App};
use crate::site::answers::Answers;
use crate::site::certificates;
use crate::site::desired::DesiredState;
use crate::site::release::{Intent, Release};
use crate::site::state::State;
use crate::text::Bytes;
use crate::trust::TrustedKey;

/// [`Action::Repair`] where nothing differs. Only a look at the site tells that from [`Action::Nothing`].
pub(crate) fn action(installed: &State, release: &Release) -> Action {
    match &installed.current {
        None => Action::Install,
        Some(_) if matches!(release.intent, Intent::Rollback { .. }) => Action::Rollback,
        Some(_) if !installed.differs_from(release) => Action::Repair,
        Some(current) if current.payload == release.payload => Action::Configure,
        Some(current) => match release.version.cmp_precedence(&current.version) {
            Ordering::Greater => Action::Upgrade,
            Ordering::Less => Action::Downgrade,
            Ordering::Equal => Action::Replace,
        },
    }
}

pub(crate) fn diff(installed: &State, wanted: &Resolved, scope: &Scope) -> Result<Vec<Change>> {
    let DesiredState { declared, product, intent, .. } = wanted.desired;
    let mut changes = new_certificates(installed, &wanted.release.answers)?;
    if let Some(current) = &installed.current {
        changes.extend(values(installed, current, wanted));
        changes.extend(pause(installed, scope));
        changes.extend(intent.restores_data().then(|| restore_data(installed, current)));
    }
    changes.extend(wanted.machines.iter().filter_map(|(wanted_machine, _)| machine(installed, wanted, wanted_machine)));
    changes.extend(declared.modules.iter().cloned().map(Box::new).map(Change::Module));
    for wanted_app in &wanted.apps {
        changes.extend([app(installed, wanted, scope, wanted_app)].into_iter().chain(services(scope, wanted_app)));
        changes.extend(
            wanted_app
                .plan
                .cluster
                .is_none()
                .then(|| access(wanted, wanted_app))
                .into_iter()
                .chain(exposure(wanted_app)),
        );
    }

    let dropped = installed.apps.iter().filter(|app| declared.app(&app.node, app.name()).is_none());
    changes.extend(dropped.map(|app| Change::RemoveApp { name: app.name().to_owned(), node: app.node.clone() }));
    let dropped = installed.machines.values().filter(|machine| !declared.machines.contains_key(machine.name()));
    changes.extend(dropped.map(|machine| Change::of_machine(machine, Transition::Remove, None)));
    if *intent == Intent::Install {
        for key in &product.keys.introduce {
            changes.push(Change::TrustKey(TrustedKey::from_public_key(key)?.fingerprint));
        }
        changes.extend(product.keys.retire.iter().cloned().map(Change::RevokeKey));
    }
    Ok(changes)
}

/// The stop and the snapshots, if any app has both.
pub(crate) fn pause(installed: &State, scope: &Scope) -> Option<Change> {
    let (mut names, mut is_all) = (Vec::new(), true);
    for app in &installed.apps {
        let (decision, name) = (scope.get(&app.node, app.name()), app.name());
        let spared = &decision.services.spared;
        is_all &= decision.snapshot && spared.is_empty();
        match decision.snapshot {
            true if spared.is_empty() => names.push(name.to_owned()),
            true => names.extend(app.services().filter(|it| !spared.contains(*it)).map(|it| format!("{name}/{it}"))),
            false => {}
        }
    }
    (!names.is_empty()).then(|| Change::StopAndSnapshot((!is_all).then_some(names)))
}

fn restore_data(installed: &State, current: &Release) -> Change {
    let restored = installed.data.iter().filter(|data| data.snapshot.is_some()).map(|data| data.app.clone());
    let has_none = |app: &&App| installed.data(&app.node, app.name()).is_none_or(|data| data.snapshot.is_none());
    let kept = installed.apps.iter().filter(has_none).map(|app| app.name().to_owned());
    Change::RestoreData { before: current.version.clone(), restored: restored.collect(), kept: kept.collect() }
}

impl Change {
    pub(crate) fn of_machine(machine: &Machine, transition: Transition, summary: Option<String>) -> Self {
        Self::Machine { name: machine.name().to_owned(), transition, meaning: machine.describe(transition), summary }
    }
}

fn values(installed: &State, current: &Release, wanted: &Resolved) -> Vec<Change> {
    let (answers, product) = (&wanted.release.answers, &wanted.desired.product);
    let older = installed.previous.as_ref().filter(|_| matches!(wanted.release.intent, Intent::Rollback { .. }));
    let change = |(name, value): (&String, &Bytes)| {
        let is_in = |release: &Release| release.answers.given.get(name) == Some(value);
        let part = certificates::part_of(answers, name);
        let private = answers.is_private(product, name) || part.is_some();
        match older.map(is_in) {
            _ if Answers::is_record(name) || part.is_some_and(|part| part != "cert") => None,
            Some(false) if is_in(current) => Some(Change::KeepNewerValue(name.clone())),
            _ if is_in(current) => None,
            Some(true) if private => Some(Change::RevertValue(name.clone())),
            _ if part.is_some() => None,
            _ => {
                Some(Change::SetValue { name: name.clone(), value: value.text().filter(|_| !private).map(Into::into) })
            }
        }
    };
    answers.given.iter().filter_map(change).collect()
}

fn new_certificates(installed: &State, answers: &Answers) -> Result<Vec<Change>> {
    let none = Answers::default();
    let earlier = installed.latest().map_or(&none, |release| &release.answers);
    let (old, changed) = (certificates::describe_all(earlier)?, answers.differing_from(earlier));
    let mut new = certificates::describe_all(answers)?;
    new.retain(|new| ["cert", "ca"].iter().any(|part| changed.contains(&format!("{}.{part}", new.name))));
    let change = |new: certificates::Certificate| {
        let replaces_own = !new.own && old.iter().any(|old| old.own && old.name == new.name);
        Change::Certificate { new, replaces_own }
    };
    Ok(new.into_iter().map(change).collect())
}

fn machine(installed: &State, wanted: &Resolved, machine: &Machine) -> Option<Change> {
    let transition = match installed.machines.get(machine.name()) {
        Some(_) if wanted.has_new_system(installed, machine) => Transition::NewSystem,
        Some(old) if old != machine => Transition::NewSettings,
        Some(_) => return None,
        None if installed.disks.contains(machine.name()) => Transition::CreateOnKeptData,
        None => Transition::Create,
    };
    Some(Change::of_machine(machine, transition, Some(machine.info().summary())))
}

fn app(installed: &State, wanted: &Resolved, scope: &Scope, app: &App) -> Change {
    let (App { node, plan }, name) = (app, app.name());
    let decision = scope.get(node, name).clone();
    Change::App {
        name: name.to_owned(),
        node: node.clone(),
        manager: node.is_host().then_some(plan.manager),
        packages: decision.packages && wanted.desired.payload.has(&part::app_packages(name)),
        init: installed.data(node, name).is_none()
            && wanted.desired.restored(name).is_none()
            && !plan.hooks.init.is_empty(),
        decision,
    }
}

fn services(scope: &Scope, app: &App) -> Option<Change> {
    let decision = scope.get(&app.node, app.name());
    let is_due = !decision.keeps_running() && decision.services != Default::default();
    is_due.then(|| Change::Services { app: app.name().to_owned(), scope: decision.services.clone() })
}

fn exposure(app: &App) -> impl Iterator<Item = Change> {
    let lines = app.plan.compose.iter().flat_map(|project| project.spec.exposure());
    let lines = lines.chain(app.plan.cluster.iter().flat_map(|objects| objects.spec.exposure.clone()));
    lines.map(|what| Change::Exposure { app: app.name().to_owned(), what })
}

fn access(wanted: &Resolved, app: &App) -> Change {
    let service = &app.plan.service;
    let account = match service.user.as_deref() {
        _ if !runtime::class_of(app).uses_node => Account::Pod,
        _ if app.plan.compose.is_some() => Account::Containers,
        Some("root" | "0") => Account::Root,
        Some(name) => Account::Named(name.to_owned()),
        None if wanted.by_root => Account::Root,
        None => Account::Installer,
    };
    let relaxed = if account == Account::Containers { Vec::new() } else { service.relax.clone() };
    Change::Access { app: app.name().to_owned(), account, ports: service.all_ports(), relaxed }
}
