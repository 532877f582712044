//! An app, its bundle and its configuration files.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Context;
use knarr::internal::needs::{Need, When};
use knarr::internal::product::{check_data_path, check_name, check_variable};
use knarr::internal::service::{check_relax, check_reload_signal, check_signal};
use knarr::product::{ComponentSpec, FileSource, Probe, Reload};

use super::checker::Checker;
use super::document::{Document, Location};
use super::names::{Scope, Secrets};
use super::packages::{self, PackageFile};
use super::timeout::check_timeout;
use super::{cluster, compose, needs, ports, program, quoting, sensitive};
use crate::import::{self, Bundle, Contents, Destination};
use crate::manifest::{App, File};
use crate::project::PackedKey;
use crate::pull::Puller;

const MAX_ACCOUNT: usize = 32;
/// A shell needs a descriptor above 9, and podman refuses less than 6 MiB.
const LOWEST_LIMIT: u32 = 16;
const MAX_TEMPLATE_BYTES: u64 = 1 << 20;

pub struct Checked {
    pub spec: ComponentSpec,
    pub bundle: Option<Bundle>,
    pub packed_keys: Vec<PackedKey>,
    pub packages: Vec<PackageFile>,
    pub needs: Vec<Need>,
    pub compose: Option<compose::Checked>,
    pub cluster: Option<cluster::Checked>,
    /// By the names of the files that they make.
    templates: Vec<(String, Document)>,
}

/// The default accounts of the apps so far, each with the first app to get it.
pub type Accounts = BTreeMap<String, String>;

pub fn check(checker: &Checker, name: &str, app: &App, accounts: &mut Accounts, puller: &mut Puller) -> Checked {
    let (key, location) = (checker.root.get("apps").key(name), checker.entry("apps", name));
    let path = app.bundle.as_ref().and_then(|written| checker.path(&location.get("bundle"), written));
    let in_vain = app.strip > 0 && !location.has("bundle");
    location.key("strip").require(!in_vain, "`strip` takes folders off a bundle's names; add `bundle`, or remove it");
    let mut checked = Checked {
        spec: app.spec.clone(),
        bundle: path.map(|path| Bundle { path, strip: app.strip }),
        packed_keys: Vec::new(),
        packages: packages::load(checker, &location, app.packages.as_deref()),
        needs: Vec::new(),
        compose: None,
        cluster: None,
        templates: Vec::new(),
    };
    checked.spec.name = name.to_owned();
    if app.container.is_some() {
        checked.spec.image = Some(name.to_owned());
    }
    key.require(name != "knarr", "`knarr` names the folder of Knarr's own state; choose another name");
    key.require(name != "machine", "`machine` is Configure's word for the current machine; choose another name");
    if let Some(written) = &app.cluster {
        checked.cluster = cluster::check(checker, name, written, puller);
        checked.bundle = checked.cluster.as_ref().map(|objects| objects.gathered.path().to_owned().into());
        let found = checked.bundle.as_ref().and_then(|bundle| location.ok(import::probe(bundle, &[])));
        let copied = checked.cluster.as_ref().and_then(|objects| objects.copied.as_ref());
        checked.packed_keys = found
            .zip(copied)
            .map(|(found, chart)| sensitive::check(&location, chart, &found.sensitive))
            .unwrap_or_default();
        return checked;
    }
    if key.ok(check_name(name)).is_some() {
        account(accounts, &checked.spec, &if location.has("user") { location.get("user") } else { key });
    }
    service(checker, &checked.spec, &location);
    unpack_hook(&checked.spec, &location);
    reload(&checked.spec, &location.get("reload"));
    files(checker, app, &files_of(&location), &mut checked);
    if let Some(written) = &app.compose {
        let run = commands(&checked.spec, &location).into_iter().filter_map(|(_, argv, ..)| argv.first().cloned());
        let run: Vec<String> = run.collect();
        checked.compose = compose::check(checker, &location, written, &mut checked.spec, &run, &checked.packages);
        let Some(project) = &checked.compose else { return checked };
        checked.bundle = Some(project.gathered.path().to_owned().into());
    }
    programs(checker, &mut checked, &location);
    checked
}

fn files_of<'a>(app: &Location<'a>) -> Location<'a> {
    app.get(if app.has("templates") { "templates" } else { "files" })
}

fn account(accounts: &mut Accounts, spec: &ComponentSpec, location: &Location) {
    let account = spec.account();
    let plain = account.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && account.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    let rule = format!("give a `user` of up to {MAX_ACCOUNT} letters, digits, `_`, `-` and `.`, from a letter or `_`");
    location.require(plain && account.len() <= MAX_ACCOUNT, format!("{account:?} cannot be an account; {rule}"));
    if spec.user.is_none() {
        let first = accounts.entry(account.clone()).or_insert_with(|| spec.name.clone());
        let rule = format!("`{first}` would get the same account, `{account}`; give one of them a `user`");
        location.require(*first == spec.name, rule);
    }
}

fn service(checker: &Checker, spec: &ComponentSpec, location: &Location) {
    for variable in spec.env.keys() {
        location.get("env").key(variable).ok(check_variable(variable));
    }
    for setting in &spec.relax {
        location.get("relax").item(setting).ok(check_relax(setting));
    }
    for (field, paths) in [("owns", &spec.owns), ("transient", &spec.transient)] {
        for path in paths {
            location.get(field).item(path).ok(check_data_path(path));
        }
    }
    for other in &spec.after {
        checker.find("apps", other, &location.get("after").item(other));
    }
    for other in spec.writes.iter().flatten() {
        checker.find("apps", other, &location.get("writes").item(other));
    }
    location.get("stop").get("signal").ok(check_signal(&spec.stop.signal));
    let health = spec.health.as_ref();
    let timeouts = [
        ("stop", spec.stop.timeout_secs),
        ("hooks", spec.hooks.timeout_secs),
        ("health", health.map_or(1, |it| it.timeout_secs)),
    ];
    for (field, seconds) in timeouts {
        check_timeout(&location.get(field), Some(seconds));
    }
    for (field, limit) in [("open_files", spec.limits.open_files), ("memory_mib", spec.limits.memory_mib)] {
        let rule =
            format!("that is too little to start a service; give {LOWEST_LIMIT} or more, or leave `{field}` out");
        location.get("limits").get(field).require(limit.is_none_or(|limit| limit >= LOWEST_LIMIT), rule);
    }
    ports::check(checker, spec, location);
    let (location, probe) = (location.get("health"), health.map(|health| &health.probe));
    match probe {
        Some(Probe::Http { path, .. }) => {
            let literal =
                knarr::internal::product::template::expand(path, |_| Ok("/".to_owned())).unwrap_or_else(|_| "/".into());
            let plain = literal.starts_with('/') && literal.chars().all(|c| c.is_ascii_graphic());
            location
                .get("path")
                .require(plain, "write a path from its `/`, with `%20` for a space, such as \"/healthz\"");
        }
        Some(Probe::Exec { argv }) => location.get("argv").require(!argv.is_empty(), "name a program to run"),
        _ => {}
    }
}

fn reload(spec: &ComponentSpec, location: &Location) {
    let rule = r#"give either a signal or a program: (signal: "HUP") or (argv: ["bin/app", "reload"])"#;
    match &spec.reload {
        Some(Reload::Signal(_)) if location.has("argv") => location.error(rule),
        Some(Reload::Signal(name)) => drop(location.get("signal").ok(check_reload_signal(name))),
        Some(Reload::Command(argv)) => location.require(!argv.is_empty(), rule),
        _ => {}
    }
}

fn unpack_hook(spec: &ComponentSpec, location: &Location) {
    let at = location.get("hooks").get("unpack");
    let fits = spec.hooks.unpack.is_empty() || location.has("bundle") && !location.has("container");
    at.require(fits, "`unpack` changes a bundle on site, so it needs `bundle` and cannot go with `container`");
    for word in &spec.hooks.unpack {
        let names = at.item(word).ok(knarr::internal::product::template::names(word)).unwrap_or_default();
        let rule = "`unpack` runs once for each release, so it knows only `app_dir`; use values in `init` or `migrate`";
        at.item(word).require(names.iter().all(|name| name == "app_dir"), rule);
    }
}

/// The hooks and the health check's program, each as its location, its words, its name and when it runs.
fn commands<'a>(
    spec: &'a ComponentSpec,
    location: &Location<'a>,
) -> Vec<(Location<'a>, &'a [String], &'static str, When)> {
    let hooks = location.get("hooks");
    let mut commands = vec![
        (hooks.get("unpack"), &*spec.hooks.unpack, "the unpack hook", When::Always),
        (hooks.get("check"), &*spec.hooks.check, "the check hook", When::Always),
        (hooks.get("init"), &*spec.hooks.init, "the init hook", When::Init),
        (hooks.get("migrate"), &*spec.hooks.migrate, "the migrate hook", When::Migrate),
        (hooks.get("configure"), &*spec.hooks.configure, "the configure hook", When::Always),
    ];
    if let Some(Probe::Exec { argv }) = spec.health.as_ref().map(|health| &health.probe) {
        commands.insert(0, (location.get("health").get("argv"), argv, "the health check", When::Always));
    }
    if let Some(Reload::Command(argv)) = &spec.reload {
        commands.push((location.get("reload").get("argv"), argv, "the reload command", When::Always));
    }
    commands
}

fn programs(checker: &Checker, checked: &mut Checked, location: &Location) {
    let Checked { spec, bundle, packed_keys, needs, compose, .. } = checked;
    let first = commands(spec, location)
        .into_iter()
        .filter_map(|(location, argv, field, when)| Some((location.item(argv.first()?), &argv[0], field, when)));
    let exec = location.get("exec").is(&spec.exec).then(|| (location.get("exec"), &spec.exec, "exec", When::Always));
    let mut run = Vec::new();
    for (at, written, field, when) in exec.into_iter().chain(first) {
        let path = written.strip_prefix("${{ app_dir }}/").unwrap_or(written);
        match path {
            "" => at.error("name a program: a path in the bundle, or an absolute one on the machine"),
            _ if path.contains("${{") || location.has("image") => {}
            _ if !path.starts_with('/') && !location.has("bundle") && compose.is_none() => {
                at.error(format!(
                    "`{path}` would be in the bundle, but there is none; add `bundle`, or give an absolute path"
                ));
            }
            _ => run.push(needs::Command { location: at, field, path, when }),
        }
    }
    let wanted = || run.iter().filter(|it| !it.path.starts_with('/')).map(|it| (&it.location, it.path));
    let paths: Vec<&str> = wanted().map(|(_, path)| path).collect();
    let probed = bundle.as_ref().map_or(Ok(Contents::default()), |bundle| import::probe(bundle, &paths));
    let Some(mut found) = location.get("bundle").ok(probed) else { return };
    if let Some(project) = compose {
        // All else runs in containers, and the env files that Compose reads have lost their secrets.
        found.code.retain(|path, _| paths.iter().any(|run| run.as_bytes() == path));
        found.links.clear();
        found.sensitive.env_files.retain(|file| !project.env_files.contains(file));
    }
    *needs = needs::find(checker, spec, (bundle.as_ref().map(|it| &*it.path), &location.get("bundle")), &found, &run);
    let Some(bundle) = bundle else { return };
    *packed_keys = sensitive::check(&location.get("bundle"), &bundle.path, &found.sensitive);
    // A folder that is closed to others was made under a strict umask, which packing takes out.
    let opened_up = bundle.path.metadata().is_ok_and(|meta| meta.is_dir() && meta.mode() & 0o007 == 0);
    for (at, path) in wanted().filter(|(_, path)| matches!(found.follow(path.as_bytes()), Destination::Inside(_))) {
        let Some(file) = found.files.get(path) else {
            at.error(format!(
                "the bundle {} has no file `{path}`; {}",
                bundle.path.display(),
                remedy(bundle, &found, path)
            ));
            continue;
        };
        if file.mode & 0o111 == 0 {
            at.error(format!("`{path}` is not executable; run `chmod a+x` on it"));
        } else if file.mode & 0o001 == 0 && !opened_up && spec.account() != "root" {
            at.warn(format!("the app's account may not run `{path}`; run `chmod -R go+rX` on the bundle's files"));
        }
        at.ok(program::check(&format!("`{path}`"), &file.head, checker.arch));
    }
}

/// What was probably meant by a program that is not in its bundle.
fn remedy(bundle: &Bundle, Contents { programs, top_folders, .. }: &Contents, path: &str) -> String {
    match path {
        _ if !top_folders.is_empty() => {
            let strip = bundle.strip as usize + top_folders.len();
            format!("all of it lies in {:?}, so write `strip: {strip}`", top_folders.join("/"))
        }
        _ if path.contains(' ') => "give the program alone, and each argument as a string of its own".to_owned(),
        _ if programs.is_empty() => "write its path within the bundle, or an absolute one on the machine".to_owned(),
        _ => match knarr::internal::text::suggest(path, programs) {
            nearest if nearest.ends_with('?') => nearest,
            known => format!("{known}; a program of the machine takes its absolute path"),
        },
    }
}

fn files(checker: &Checker, app: &App, location: &Location, checked: &mut Checked) {
    let home = if app.compose.is_some() { "the project's folder" } else { "the app's config_dir" };
    for (name, file) in &app.files {
        let inside = name.split('/').all(|part| !["", ".", ".."].contains(&part) && part.len() <= 255);
        let rule = format!("give a path within {home}, without `..` or `${{{{ }}}}`, such as \"conf.d/site.conf\"");
        location.key(name).require(inside && !name.contains("${{"), rule);
        if let Some(parent) =
            Path::new(name).ancestors().skip(1).find(|it| app.files.contains_key(&*it.to_string_lossy()))
        {
            location
                .key(name)
                .error(format!("`{}` is a file, so it cannot hold this one; rename either", parent.display()));
        }
        let source = match file {
            File::Value(value) => {
                checker.find_value(value, &location.get(name).item(value));
                FileSource::Value(value.clone())
            }
            File::Template(written) => {
                let Some(document) = template(checker, &location.get(name).item(written), written) else { continue };
                let source = FileSource::Template(document.text.clone());
                checked.templates.push((name.clone(), document));
                source
            }
        };
        checked.spec.files.insert(name.clone(), source);
    }
}

fn template(checker: &Checker, location: &Location, written: &str) -> Option<Document> {
    let path = checker.file(location, written)?;
    let small = path.metadata().ok().filter(|meta| meta.len() <= MAX_TEMPLATE_BYTES);
    location.ok(small.context("a template is at most 1 MiB; put larger files in the bundle"))?;
    location.ok(Document::read(&path))
}

/// Checks the `${{ names }}` of an app against those that are known when it is installed.
pub fn check_names(scope: &Scope, location: &Location, Checked { spec, templates, .. }: &Checked) {
    let public = Secrets::Refused("every user of a machine can read a command line; pass it in `env` or `files`");
    scope.text(&location.get("exec"), &spec.exec, public);
    let commands = commands(spec, location).into_iter().map(|(location, words, ..)| (location, words));
    for (location, words) in commands.chain([(location.get("args"), &*spec.args)]) {
        words.iter().for_each(|word| scope.text(&location.item(word), word, public));
    }
    if let Some(Probe::Http { path, .. }) = spec.health.as_ref().map(|health| &health.probe) {
        scope.text(
            &location.get("health").get("path"),
            path,
            Secrets::Refused("a request's path is logged; leave it out"),
        );
    }
    if let Some(host) = spec.health.as_ref().and_then(|health| health.host.as_ref()) {
        scope.text(&location.get("health").get("host"), host, Secrets::Refused("a request's host is logged"));
    }
    for (variable, value) in &spec.env {
        scope.text(&location.get("env").get(variable), value, Secrets::Allowed);
    }
    for (name, service) in knarr::internal::product::compose::of(spec).into_iter().flat_map(|it| &it.services) {
        let written = location.get("services").get(name).get("env");
        service.env.iter().for_each(|(variable, value)| scope.text(&written.get(variable), value, Secrets::Allowed));
    }
    for name in knarr::internal::product::cluster::of(spec).into_iter().flat_map(|it| &it.variables) {
        Scope { app: false, ..*scope }.name(&location.get("values"), name, Secrets::Allowed);
    }
    for (name, template) in templates {
        scope.text(&template.location(None), &template.text, Secrets::Allowed);
        quoting::check(scope.checker, name, template);
        files_of(location).get(name).adopt(template);
    }
}
