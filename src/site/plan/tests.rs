//! The table of what a change stops.

use super::*;
use crate::install::Variables;
use crate::layout::Layout;
use crate::product::{ComponentSpec, FileSource, Reload};
use crate::runtime::Node;
use crate::service::Backend;
use crate::site::desired::DesiredState;
use crate::site::release::Intent;
use crate::site::state::{Data, State};

/// An app with both hooks and a file. Its `writes` are the letters of `writes`.
fn app(name: &str, writes: Option<&str>) -> ComponentSpec {
    let mut spec = ComponentSpec::new(name, "/bin/app", "user");
    (spec.hooks.init, spec.hooks.migrate) = (vec!["/bin/init".into()], vec!["/bin/migrate".into()]);
    spec.writes = writes.map(|names| names.chars().map(String::from).collect());
    spec.files.insert("conf".into(), FileSource::Template("old".into()));
    spec
}

fn desired(version: u64, manager: Backend, apps: &[ComponentSpec]) -> DesiredState {
    let mut desired = DesiredState { manager: Some(manager), ..DesiredState::default() };
    desired.product.version = format!("{version}.0.0").parse().unwrap();
    apps.iter().for_each(|spec| desired.declared.add_app(&Node::Host, spec, None));
    desired
}

fn resolve<'a>(installed: &State, desired: &'a DesiredState) -> Resolved<'a> {
    let layout = Layout::new("/site");
    let apps =
        desired.declared.apps.iter().map(|app| desired.preview_app(app, &Variables::default(), &layout).unwrap());
    Resolved {
        desired,
        release: desired.release(installed, &layout).unwrap(),
        machines: Vec::new(),
        apps: apps.collect(),
        lost_machines: Default::default(),
        restarted_machines: Default::default(),
        packages_due: Default::default(),
        troubles: Default::default(),
        adopted: Default::default(),
        by_root: false,
    }
}

fn installed(desired: &DesiredState) -> State {
    let Resolved { release, apps, .. } = resolve(&State::default(), desired);
    let data = apps.iter().map(|app| Data::new(app, &release, crate::data::Record::of_format_1_journal())).collect();
    State { current: Some(release), apps, data, ..State::default() }
}

fn plan(installed: &State, desired: &DesiredState) -> (Action, Vec<String>) {
    let wanted = resolve(installed, desired);
    let changes = diff(installed, &wanted, &Scope::of(installed, &wanted)).unwrap();
    let shown = changes.iter().filter(|it| !matches!(it, Change::Access { .. }));
    (action(installed, &wanted.release), shown.map(Change::to_string).collect())
}

/// The names of the apps that stop when the first of `apps` undergoes `change`.
fn stopped(manager: Backend, apps: &[ComponentSpec], change: fn(&mut ComponentSpec)) -> String {
    let (old, mut apps) = (installed(&desired(1, manager, apps)), apps.to_vec());
    change(&mut apps[0]);
    let scope = Scope::of(&old, &resolve(&old, &desired(2, manager, &apps)));
    assert!(scope.decisions().all(|(_, decision)| decision.stops == decision.snapshot));
    scope.decisions().filter(|(_, decision)| decision.stops).map(|((_, name), _)| name.as_str()).collect()
}

fn software(spec: &mut ComponentSpec) {
    spec.exec.push('2');
}

fn files(spec: &mut ComponentSpec) {
    spec.files.insert("conf".into(), FileSource::Template("new".into()));
}

#[test]
fn new_software_stops_what_it_writes_and_whatever_writes_to_that() {
    for (writes, expected) in [
        ([Some(""), Some(""), Some(""), Some("")], "a"),
        ([Some("b"), Some("c"), Some(""), Some("")], "ab"),
        ([Some("b"), Some(""), Some("d"), Some("b")], "abcd"),
        ([Some(""), Some("ac"), Some(""), Some("")], "ab"),
        ([Some("b"), Some("a"), Some(""), Some("d")], "ab"),
        ([Some(""), None, Some("b"), Some("")], "abc"),
        ([None, Some(""), Some(""), Some("")], "abcd"),
    ] {
        let mut apps: Vec<_> = ["a", "b", "c", "d"].iter().zip(writes).map(|(name, it)| app(name, it)).collect();
        apps[1].hooks.migrate.clear();
        assert_eq!(stopped(Backend::Detached, &apps, software), expected, "{writes:?}");
    }
}

#[test]
fn configuration_stops_its_app_alone_and_a_reload_none() {
    let mut apps = [app("a", None), app("b", None)];
    assert_eq!(stopped(Backend::Detached, &apps, |_| ()), "ab", "a migration that may write to all");
    apps.iter_mut().for_each(|app| app.hooks.migrate.clear());
    assert_eq!(stopped(Backend::Detached, &apps, |_| ()), "");
    assert_eq!(stopped(Backend::Detached, &apps, files), "a");
    apps[0].reload = Some(Reload::Signal("HUP".into()));
    assert_eq!(stopped(Backend::Detached, &apps, files), "");
    assert_eq!(stopped(Backend::Detached, &apps, |app| app.args.push("new".into())), "a");
}

#[test]
fn only_s6_rc_stops_the_apps_that_are_after_a_stopped_one() {
    let mut apps = ["a", "b", "c", "d"].map(|name| app(name, Some("")));
    (apps[1].after, apps[2].after) = (vec!["a".into()], vec!["b".into()]);
    assert_eq!(stopped(Backend::SystemdSystem, &apps, software), "a");
    assert_eq!(stopped(Backend::S6Rc, &apps, software), "abc");
}

#[test]
fn each_app_gets_the_change_that_its_difference_calls_for() {
    let mut apps = ["same", "d", "new", "edited", "reloaded", "dropped"].map(|name| app(name, Some("")));
    let old = installed(&desired(1, Backend::Detached, &apps));
    software(&mut apps[2]);
    apps[3..5].iter_mut().for_each(files);
    (apps[2].writes, apps[4].reload) = (Some(vec!["d".into()]), Some(Reload::Signal("HUP".into())));
    (apps[4].hooks.check, apps[5].name) = (vec!["/bin/check".into()], "added".into());
    let expected = [
        "stop d, new, edited, dropped and snapshot their data; a failure restores both",
        "app same on the host (detached): keep as it is, since nothing that it sees changes",
        "app d on the host (detached): restart, since new writes to its data",
        "app new on the host (detached): replace, since it has new software, run migrate",
        "app edited on the host (detached): restart, since it has new configuration",
        "app reloaded on the host (detached): reload, since only its files change (conf), run check",
        "app added on the host (detached): install, run init",
        "app dropped on the host: remove; its data stays",
    ];
    assert_eq!(plan(&old, &desired(2, Backend::Detached, &apps)), (Action::Upgrade, expected.map(String::from).into()));
}

#[test]
fn restoring_data_stops_the_apps_that_have_a_snapshot_and_their_writers() {
    let apps = [app("a", Some("")), app("b", Some("a")), app("c", Some(""))];
    let (mut old, mut new) = (installed(&desired(2, Backend::Detached, &apps)), desired(1, Backend::Detached, &apps));
    (old.data[0].snapshot, new.intent) = (Some(2), Intent::Rollback { restore_data: true, keeps_newer_data: false });
    let changes = plan(&old, &new).1;
    assert!(changes[0].starts_with("stop a, b and snapshot"), "{changes:?}");
    assert!(changes[1].starts_with("put the data of a back") && changes[1].contains("The data of b, c stays"));
}

#[test]
fn in_a_cluster_nothing_stops_and_a_secret_is_not_shown() {
    let mut desired = desired(1, Backend::Kubernetes, &[app("web", None)]);
    let old = installed(&desired);
    assert_eq!(plan(&old, &desired).0, Action::Repair);
    desired.answers.given.extend([("password".into(), "hunter2".into()), ("place".into(), "home".into())]);
    desired.answers.secret.insert("password".into());
    let expected = [
        "value password: change it (the new value is not shown)",
        "value place: set to \"home\"",
        "app web on the host (kubernetes): keep as it is, since nothing that it sees changes",
    ];
    assert_eq!(plan(&old, &desired), (Action::Configure, expected.map(String::from).into()));
    assert_eq!(stopped(Backend::Kubernetes, &[app("a", None), app("b", None)], software), "");
}
