//! The changes that lead from the installed state to the desired one.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use anyhow::Result;

use super::model::{Account, Action, AppChange, Change};
use crate::machine::{Machine, MachineConfig, Transition};
use crate::product::part;
use crate::runtime::{self, App, Strategy};
use crate::site::answers::Answers;
use crate::site::certificates;
use crate::site::desired::DesiredState;
use crate::site::release::{Intent, Release};
use crate::site::state::State;
use crate::text::Bytes;
use crate::trust::TrustedKey;

/// A desired state with its names resolved, as far as that can be done before any step has run.
pub(crate) struct Resolved<'a> {
    pub desired: &'a DesiredState,
    pub release: Release,
    pub machines: Vec<(Machine, MachineConfig)>,
    pub apps: Vec<App>,
    /// The installed machines whose system is gone.
    pub lost_machines: BTreeSet<String>,
    /// Whether this run is root's.
    pub by_root: bool,
}

impl Resolved<'_> {
    /// The apps whose processes run on the host itself.
    pub fn host_apps(&self) -> impl Iterator<Item = &App> {
        self.apps.iter().filter(|app| app.node.is_host() && runtime::class_of(app).uses_node)
    }

    /// Whether a machine gets a system on which nothing is installed.
    pub fn has_new_system(&self, installed: &State, machine: &Machine) -> bool {
        self.lost_machines.contains(machine.name())
            || installed.machines.get(machine.name()).is_none_or(|old| old.system_id() != machine.system_id())
    }
}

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

pub(crate) fn diff(installed: &State, wanted: &Resolved) -> Result<Vec<Change>> {
    let DesiredState { declared, product, intent, .. } = wanted.desired;
    let mut changes = new_certificates(installed, &wanted.release.answers)?;
    if let Some(current) = &installed.current {
        changes.extend(values(installed, current, wanted));
        let stops = |app| runtime::class_of(app).strategy == Strategy::Recreate;
        changes.extend(installed.apps.iter().any(stops).then_some(Change::StopAndSnapshot));
        changes.extend(intent.restores_data().then(|| Change::RestoreData { before: current.version.clone() }));
    }
    changes.extend(wanted.machines.iter().filter_map(|(wanted_machine, _)| machine(installed, wanted, wanted_machine)));
    changes.extend(declared.modules.iter().cloned().map(Change::Module));
    changes.extend(wanted.apps.iter().flat_map(|it| [app(installed, wanted, it), access(wanted, it)]));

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

fn app(installed: &State, wanted: &Resolved, app: &App) -> Change {
    let (App { node, plan }, name) = (app, app.name());
    let data = installed.data(node, name);
    let change = match installed.app(node, name).map(|old| &old.plan) {
        None if data.is_some() => AppChange::InstallOnKeptData,
        None => AppChange::Install,
        Some(old) if old.release != plan.release => AppChange::NewSoftware,
        Some(old) if (&old.service, &old.files) != (&plan.service, &plan.files) => AppChange::NewConfiguration,
        Some(_) if runtime::class_of(app).strategy == Strategy::Rolling => AppChange::Keep,
        Some(_) => AppChange::Restart,
    };
    Change::App {
        name: name.to_owned(),
        node: node.clone(),
        manager: node.is_host().then_some(plan.manager),
        change,
        packages: wanted.desired.payload.has(&part::app_packages(name)),
        init: data.is_none() && !plan.hooks.init.is_empty(),
        migrate: data.is_some_and(|data| installed.migrates(&wanted.release, data)) && !plan.hooks.migrate.is_empty(),
    }
}

fn access(wanted: &Resolved, app: &App) -> Change {
    let service = &app.plan.service;
    let account = match service.user.as_deref() {
        _ if !runtime::class_of(app).uses_node => Account::Pod,
        Some("root" | "0") => Account::Root,
        Some(name) => Account::Named(name.to_owned()),
        None if wanted.by_root => Account::Root,
        None => Account::Installer,
    };
    Change::Access { app: app.name().to_owned(), account, ports: service.all_ports(), relaxed: service.relax.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::install::Variables;
    use crate::layout::Layout;
    use crate::product::ComponentSpec;
    use crate::runtime::Node;
    use crate::service::Backend;
    use crate::site::state::Data;

    /// A product of these apps, each with both hooks and the argument `arg`.
    fn desired(version: u64, manager: Backend, apps: &[(&str, &str)]) -> DesiredState {
        let mut desired = DesiredState { manager: Some(manager), ..DesiredState::default() };
        desired.product.version = format!("{version}.0.0").parse().unwrap();
        for (name, arg) in apps {
            let mut spec = ComponentSpec::new(*name, "/bin/app", "user").with_arg(*arg);
            (spec.hooks.init, spec.hooks.migrate) = (vec!["/bin/init".into()], vec!["/bin/migrate".into()]);
            desired.declared.add_app(&Node::Host, &spec, None);
        }
        desired
    }

    fn resolve<'a>(installed: &State, desired: &'a DesiredState) -> Resolved<'a> {
        let layout = Layout::new("/site");
        let apps =
            desired.declared.apps.iter().map(|app| desired.preview_app(app, &Variables::default(), &layout).unwrap());
        let release = desired.release(installed, &layout).unwrap();
        Resolved {
            desired,
            release,
            machines: Vec::new(),
            apps: apps.collect(),
            lost_machines: BTreeSet::new(),
            by_root: false,
        }
    }

    fn installed(desired: &DesiredState) -> State {
        let Resolved { release, apps, .. } = resolve(&State::default(), desired);
        let data =
            apps.iter().map(|app| Data::new(app, &release, crate::data::Record::of_format_1_journal())).collect();
        State { current: Some(release), apps, data, ..State::default() }
    }

    fn plan(installed: &State, desired: &DesiredState) -> (Action, Vec<String>) {
        let wanted = resolve(installed, desired);
        (
            action(installed, &wanted.release),
            diff(installed, &wanted)
                .unwrap()
                .iter()
                .filter(|it| !matches!(it, Change::Access { .. }))
                .map(Change::to_string)
                .collect(),
        )
    }

    #[test]
    fn each_app_gets_the_change_that_its_difference_calls_for() {
        let old = installed(&desired(1, Backend::Detached, &[("same", "a"), ("edited", "a"), ("dropped", "a")]));
        let new = desired(2, Backend::Detached, &[("same", "a"), ("edited", "b"), ("added", "a")]);
        let expected = [
            "stop all apps and snapshot their data; a failure restores both",
            "app same on the host (detached): restart, run migrate",
            "app edited on the host (detached): new configuration, run migrate",
            "app added on the host (detached): install, run init",
            "app dropped on the host: remove; its data stays",
        ];
        assert_eq!(plan(&old, &new), (Action::Upgrade, expected.map(String::from).into()));
    }

    #[test]
    fn in_a_cluster_nothing_stops_and_a_secret_is_not_shown() {
        let mut desired = desired(1, Backend::Kubernetes, &[("web", "a")]);
        let old = installed(&desired);
        assert_eq!(plan(&old, &desired).0, Action::Repair);
        desired.answers.given.extend([("password".into(), "hunter2".into()), ("place".into(), "home".into())]);
        desired.answers.secret.insert("password".into());
        let expected = [
            "value password: set anew",
            "value place: set to \"home\"",
            "app web on the host (kubernetes): keep as it is",
        ];
        assert_eq!(plan(&old, &desired), (Action::Configure, expected.map(String::from).into()));
    }
}
