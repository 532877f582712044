//! How far a change reaches: which apps are left alone, and which are reloaded, stopped and snapshotted.

use std::collections::{BTreeMap, BTreeSet};

use super::configure::value_change;
use super::decision::{AppAction, Decision, Reason};
use super::wanted::Resolved;
use crate::install::compose::ServiceScope;
use crate::product::ComponentSpec;
use crate::runtime::{self, App, AppId, Node, Strategy};
use crate::site::declarations::DeclaredModule;
use crate::site::release::Intent;
use crate::site::state::{AppliedModule, State};

/// A decision for each app that is installed or wanted.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    decisions: BTreeMap<AppId, Decision>,
    /// The machines in which nothing can be prepared until the flow has brought them up.
    unready: BTreeSet<String>,
    /// By their places among the flow's modules, those that do something new.
    new_modules: Vec<usize>,
}

impl Scope {
    pub(crate) fn of(installed: &State, wanted: &Resolved) -> Self {
        let mut scope = Self::default();
        for (machine, _) in &wanted.machines {
            let may_be_wiped = !machine.is_owned() && wanted.restarted_machines.contains(machine.name());
            if may_be_wiped || wanted.has_new_system(installed, machine) {
                scope.unready.insert(machine.name().to_owned());
            }
        }
        // A repair that runs no hook restarts what is in trouble, and has nothing to put back.
        let is_repair =
            !installed.differs_from(&wanted.release) && wanted.adopted.is_empty() && wanted.desired.backup.is_none();
        for (app, spec) in with_specs(wanted) {
            let decision = if is_repair { repair(wanted, app) } else { own_change(installed, wanted, app, spec) };
            scope.decisions.insert(app.id(), decision);
        }
        for app in &installed.apps {
            scope.decisions.entry(app.id()).or_insert(Decision::new(AppAction::Remove, Reason::Dropped));
        }
        if !is_repair {
            for app in wanted.apps.iter().filter(|_| wanted.desired.backup.is_some()) {
                scope.restart(app, Reason::RestoreBackup);
            }
            scope.follow_writes(installed, wanted);
            scope.follow_modules(installed, wanted);
            scope.follow_dependencies(installed);
        }
        for app in installed.apps.iter().chain(&wanted.apps).filter(|app| is_recreated(app)) {
            let Some(decision) = scope.decisions.get_mut(&app.id()).filter(|it| !it.keeps_running()) else { continue };
            decision.stops = decision.action != AppAction::Install;
            decision.snapshot = !is_repair && (decision.stops || installed.data(&app.node, app.name()).is_some());
        }
        scope
    }

    pub(crate) fn get(&self, node: &Node, app: &str) -> &Decision {
        static UNCHANGED: Decision = Decision::new(AppAction::Nothing, Reason::Unchanged);
        self.decisions.get(&(node.clone(), app.to_owned())).unwrap_or(&UNCHANGED)
    }

    pub(crate) fn decisions(&self) -> impl Iterator<Item = (&AppId, &Decision)> {
        self.decisions.iter()
    }

    /// Whether what is put on the node now will still be there when its apps' steps come.
    pub(crate) fn is_ready(&self, node: &Node) -> bool {
        node.machine().is_none_or(|name| !self.unready.contains(name))
    }

    pub(crate) fn new_modules(&self) -> &[usize] {
        &self.new_modules
    }

    /// Restarts an app that would have kept running. One that rolls out has no stop and no snapshot to gain by it.
    fn restart(&mut self, app: &App, reason: Reason) {
        let Some(decision) = self.decisions.get_mut(&app.id()).filter(|_| is_recreated(app)) else { return };
        if !reason.comes_from(app.name()) {
            decision.services.spare_none();
        }
        if decision.keeps_running() {
            (decision.action, decision.reason) = (AppAction::Restart, reason);
        }
    }

    /// Adds the apps whose data may change, and whatever writes to any of those, until no more are added.
    fn follow_writes(&mut self, installed: &State, wanted: &Resolved) {
        let (mut named, mut writers) = (BTreeMap::<&str, Vec<&App>>::new(), BTreeMap::<&str, Vec<&App>>::new());
        let (mut undeclared, mut queue) = (Vec::new(), Vec::new());
        for (app, spec) in with_specs(wanted) {
            named.entry(app.name()).or_default().push(app);
            undeclared.extend(spec.writes.is_none().then_some(app));
            spec.writes.iter().flatten().for_each(|other| writers.entry(other).or_default().push(app));
        }
        if let Some(cause) = undeclared.iter().find(|app| self.get(&app.node, app.name()).may_write()) {
            return wanted.apps.iter().for_each(|app| self.restart(app, Reason::Undeclared(cause.name().to_owned())));
        }
        for (app, spec) in with_specs(wanted) {
            if self.get(&app.node, app.name()).may_write() {
                queue.push(app.name());
                for other in spec.writes.iter().flatten().filter_map(|other| named.get(other.as_str())).flatten() {
                    self.restart(other, Reason::WrittenBy(app.name().to_owned()));
                    queue.push(other.name());
                }
            }
        }
        let restored = installed.data.iter().filter(|data| data.snapshot.is_some());
        queue.extend(restored.filter(|_| wanted.release.intent.restores_data()).map(|data| data.app.as_str()));
        while let Some(name) = queue.pop() {
            let declared = writers.remove(name).into_iter().flatten().map(|app| (app, Reason::WritesTo(name.into())));
            for (app, reason) in declared.chain(undeclared.drain(..).map(|app| (app, Reason::MayWriteTo(name.into()))))
            {
                self.restart(app, reason);
                queue.push(app.name());
            }
        }
    }

    /// A module does not say what it touches. New work may touch any app, and new values those that come after it.
    fn follow_modules(&mut self, installed: &State, wanted: &Resolved) {
        let is_other_release = installed.current.as_ref().is_none_or(|it| it.payload != wanted.release.payload);
        let since = installed.current.as_ref().map_or(0, |current| current.since);
        let is_rollback = matches!(wanted.release.intent, Intent::Rollback { .. });
        let undone = installed.modules.iter().find(|applied| is_rollback && applied.first >= since);
        let mut touches_all = undone.map(|applied| &applied.request.kind);
        for (index, module) in wanted.desired.declared.modules.iter().enumerate() {
            let mut same = installed
                .modules
                .iter()
                .filter(|applied| applied.last == installed.generation && does_the_same(wanted, module, applied));
            let same = same.next_back();
            if same.is_none() && is_other_release {
                self.new_modules.push(index);
                touches_all.get_or_insert(&module.kind);
            } else if same.is_none_or(|applied| gets_other_values(wanted, module, applied)) {
                let later = wanted.apps.iter().skip(module.earlier_apps).filter(|app| app.node == module.node);
                later.for_each(|app| self.restart(app, Reason::ModuleValues(module.kind.clone())));
            }
        }
        if let Some(kind) = touches_all {
            wanted.apps.iter().for_each(|app| self.restart(app, Reason::Module(kind.clone())));
        }
    }

    /// An app comes later than those that it is `after`, so one pass finds the dependants of dependants.
    fn follow_dependencies(&mut self, installed: &State) {
        for app in installed.apps.iter().filter(|app| app.plan.manager.stops_dependants()) {
            if let Some(other) = app.plan.service.after.iter().find(|it| !self.get(&app.node, it).keeps_running()) {
                self.restart(app, Reason::After(other.clone()));
            }
        }
    }
}

fn is_recreated(app: &App) -> bool {
    runtime::class_of(app).strategy == Strategy::Recreate
}

fn with_specs<'a>(wanted: &'a Resolved) -> impl Iterator<Item = (&'a App, &'a ComponentSpec)> {
    wanted.apps.iter().zip(wanted.desired.declared.apps.iter().map(|declared| &declared.spec))
}

fn does_the_same(wanted: &Resolved, module: &DeclaredModule, applied: &AppliedModule) -> bool {
    (&module.kind, &module.node, &module.code) == (&applied.request.kind, &applied.node, &applied.code)
        && module.request.step == applied.request.step
        && wanted.desired.product.modules.get(&module.kind) == Some(&applied.spec)
}

/// Vars are left out: those of a machine are not known while planning.
fn gets_other_values(wanted: &Resolved, module: &DeclaredModule, applied: &AppliedModule) -> bool {
    let mut values = module.request.vars.iter().filter(|(name, _)| wanted.desired.product.has_value(name));
    values.any(|(name, value)| applied.request.vars.get(name) != Some(value))
}

fn repair(wanted: &Resolved, app: &App) -> Decision {
    match wanted.troubles.get(&app.id()) {
        Some(cause) => Decision::new(AppAction::Restart, Reason::Trouble(cause.clone())),
        None => Decision::new(AppAction::Nothing, Reason::Unchanged),
    }
}

/// What an app needs for its own sake.
fn own_change(installed: &State, wanted: &Resolved, app: &App, spec: &ComponentSpec) -> Decision {
    let (id, new, data) = (app.id(), &app.plan, installed.data(&app.node, app.name()));
    let packages = wanted.packages_due.contains(&id);
    let backup = wanted.desired.backup.as_ref().map(|it| &it.contents).filter(|it| it.app(app.name()).is_some());
    let migrates = !new.hooks.migrate.is_empty()
        && match backup {
            Some(backup) => backup.migrates(app.name(), &wanted.release.payload).is_some(),
            None => data.is_some_and(|data| installed.migrates(&wanted.release, data)),
        };
    let has_check = !spec.hooks.check.is_empty() && runtime::class_of(app).uses_node;
    let configure = value_change(installed, wanted.desired, app).is_some();
    let Some(old) = installed.app(&app.node, app.name()).map(|old| &old.plan) else {
        let kept = if data.is_some() { Reason::KeptData } else { Reason::New };
        let reason = if backup.is_some() { Reason::RestoreBackup } else { kept };
        let install = Decision::new(AppAction::Install, reason);
        return Decision { migrate: migrates, configure, check: has_check, packages, ..install };
    };
    let machine = wanted.machines.iter().map(|(machine, _)| machine).find(|it| app.node.machine() == Some(it.name()));
    let new_system = machine.is_some_and(|machine| wanted.has_new_system(installed, machine));
    let current = installed.current.as_ref().map(|current| &current.payload);
    let other_programs = (&old.service.exec, &old.hooks.migrate) != (&new.service.exec, &new.hooks.migrate);
    let software =
        old.release != new.release || packages || (other_programs && current != Some(&wanted.release.payload));
    let carries_data = backup.is_none()
        && spec.writes.is_some()
        && !software
        && !new_system
        && data.map(|data| &data.payload) == current;
    let (migrate, files) = (migrates && !carries_data, new.files_differing_from(old));
    let check = has_check && (software || new_system || !old.runs_as(new) || !files.is_empty());
    let restores = wanted.release.intent.restores_data() && data.is_some_and(|data| data.snapshot.is_some());
    let restarts_machine = machine.is_some_and(|machine| wanted.restarted_machines.contains(machine.name()));
    let projects = old.compose.as_ref().zip(new.compose.as_ref());
    let mut services = projects.map(|(old, new)| ServiceScope::between(old, new)).unwrap_or_default();
    let is_disturbed = wanted.adopted.contains(&id) || wanted.troubles.contains_key(&id) || restarts_machine;
    if is_disturbed || packages || new_system || migrate || configure || restores || !old.has_service_of(new) {
        services.spare_none();
    }
    let (action, reason) = match wanted.troubles.get(&id) {
        _ if software => (AppAction::Replace, Reason::Software),
        _ if new_system => (AppAction::Replace, Reason::NewSystem),
        _ if backup.is_some() => (AppAction::Restart, Reason::RestoreBackup),
        _ if migrate => (AppAction::Restart, Reason::Migration),
        _ if wanted.adopted.contains(&id) => (AppAction::Restart, Reason::Adoption),
        _ if restores => (AppAction::Restart, Reason::RestoreData),
        _ if configure || !old.runs_as(new) || (!files.is_empty() && new.reload.is_none()) => {
            (AppAction::Restart, Reason::Configuration)
        }
        _ if restarts_machine => (AppAction::Restart, Reason::MachineRestart),
        Some(cause) => (AppAction::Restart, Reason::Trouble(cause.clone())),
        None if !files.is_empty() => (AppAction::Reload, Reason::Files(files)),
        None => (AppAction::Nothing, Reason::Unchanged),
    };
    Decision { migrate, configure, check, packages, carries_data, services, ..Decision::new(action, reason) }
}
