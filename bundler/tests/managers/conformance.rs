//! The life of one product, through the real installer, in the same words for every manager.
//!
//! `app` comes after `store`. Under a container manager, `store` is a carried image and `app` is made of its bundle.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use knarr::internal::service::Account;
use knarr::layout::Layout;
use knarr::service::Backend;

use crate::machine::{self, AWKWARD, CANARY, Process, call, manager};
use crate::support::{Outcome, Project, get, run, run_within, wait_until};

/// Below 1024 wherever the manager may grant that.
fn port() -> u16 {
    if manager() == Backend::SystemdUser { 8080 } else { 80 }
}

const STORE_PORT: u16 = 8081;
/// The installer flushes every disk, which takes long while others write.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(600);

pub fn layout() -> Layout {
    Layout::for_current_user().unwrap()
}

fn release(project: &Project, version: &str) -> PathBuf {
    machine::write_probe(&project.path("app"), version);
    machine::write_probe(&project.path("store"), "store");
    // With a limit, podman drops the `default_ulimits` without which it cannot run on these machines.
    let (mut store, mut app, mut images) = (r#"bundle: "store", exec: "busybox""#, "limits: (open_files: 777),", "");
    if manager().runs_images() {
        app = if version == "1.0.0" { "container: Scratch," } else { r#"container: Base("store"),"# };
        (store, images) = (r#"image: "store""#, r#""store": "store.tar""#);
        // The first release brings the output of `docker save`, and the later ones an OCI archive.
        let format = if version == "1.0.0" { "docker-archive" } else { "oci-archive" };
        let script = r#"rm -f store.tar; tar -cC store . | podman import -c 'ENTRYPOINT ["/busybox"]' - made &&
            podman save --format "$0" -o store.tar made && podman image rm made"#;
        run(Command::new("sh").args(["-c", script, format]).current_dir(project.path(""))).exits(0);
    }
    let busybox = if manager().runs_images() { "/busybox" } else { "busybox" };
    let (port, words, variables) = (port(), format!("{AWKWARD:?}"), format!("{:?}", machine::variables()));
    let fields = format!(
        r#"apps: {{
            "store": App({store}, args: ["sh", "probe.sh", "{STORE_PORT}"], ports: [{STORE_PORT}],
                health: Exec(argv: ["{busybox}", "wget", "-qO-", "http://127.0.0.1:{STORE_PORT}"])),
            "app": App(bundle: "app", exec: "busybox", {app} args: ["sh", "probe.sh", "{port}", {words},
                env: {{"SECRET": "${{{{ secret }}}}", {variables}, ports: [{port}], health: Http(port: {port}),
                hooks: (init: ["busybox", "sh", "-c", "echo $(id -u) $(printf %s \"$SECRET\" | wc -c) >$KNARR_DATA_DIR/init"]),
                after: ["store"], stop: (signal: "INT")),
        }}, images: {{{images}}}, values: {{"secret": Secret()}}"#,
        words = &words[1..],
        variables = &variables[1..],
    );
    project.manifest(version, &fields).flow(r#"[InstallApp(spec: "store"), InstallApp(spec: "app")]"#).build()
}

pub fn install(project: &Project, installer: &Path) -> Outcome {
    knarr::internal::fsx::write(&project.path("secret"), 0o600, machine::secret()).unwrap();
    let options = ["--yes", "--trust", "key.pub", "--set-file", "secret=secret", "--service-manager", manager().name()];
    run_within(PATIENCE, Command::new(installer).arg("install").args(options).current_dir(project.path("")))
        .lacks(CANARY)
}

pub fn ctl(args: &[&str]) -> Outcome {
    run_within(PATIENCE, Command::new(layout().control_program("site")).args(args))
}

fn events(app: &str) -> String {
    std::fs::read_to_string(layout().data_dir(app).join("events")).unwrap().trim().replace('\n', " ")
}

#[track_caller]
fn assert_order(first: (&str, &str), second: (&str, &str)) {
    let time =
        |(app, event)| layout().data_dir(app).join(format!("last-{event}")).metadata().unwrap().modified().unwrap();
    assert!(time(first) <= time(second), "{first:?} came after {second:?}");
}

/// The manager's own command for a verb, as an operator would type it.
fn natively(verb: &str, name: &str) -> Outcome {
    let direction = if verb == "start" { "-u" } else { "-d" };
    match manager() {
        Backend::SystemdSystem | Backend::Quadlet => call(&["systemctl", verb, name]),
        Backend::SystemdUser => call(&["env", "XDG_RUNTIME_DIR=/run/user/1000", "systemctl", "--user", verb, name]),
        Backend::OpenRc => call(&["rc-service", name, verb]),
        Backend::Runit => call(&["sv", "-w60", verb, name]),
        Backend::S6Rc => call(&["s6-rc", direction, "change", name]),
        Backend::Dinit => call(&["dinitctl", verb, name]),
        Backend::SysV => call(&["service", name, verb]),
        Backend::Oci => call(&["podman", verb, name]),
        _ => ctl(&[verb]),
    }
}

fn assert_log_is_timed_and_bounded(app: &Process) {
    let timed = ctl(&["logs", "--timestamps", "--since", "1h", "app"]).exits(0).says("Z app: on stdout").stdout;
    assert!(timed.lines().all(|line| line.starts_with("20")), "{timed}");
    ctl(&["logs", "--since", "2999-01-01"]).exits(0).lacks("on stdout");
    let log = layout().log_dir("app").join("service.log");
    if log.exists() {
        call(&["sh", "-c", &format!("seq -f %01000g 20000 >/proc/{}/fd/1", app.0)]).exits(0);
        wait_until("all is written", || ctl(&["logs", "-n5", "app"]).stdout.contains("020000\n"));
        let sizes = [log.with_extension("log.old"), log].map(|file| file.metadata().unwrap().len());
        assert!(sizes.iter().all(|size| *size <= 8 << 20), "{sizes:?}");
    }
}

#[test]
fn first_boot() {
    let project = Project::new();
    let installer = release(&project, "1.0.0");
    install(&project, &installer).exits(0);
    assert_eq!(get(port(), "/").as_deref(), Some("1.0.0"));
    let app = Process::await_probe(port());
    app.assert_exact_words();
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", app.0)).unwrap();
    let is_limited = Vec::from_iter(limits.split_whitespace()).join(" ").contains("open files 777 777");
    assert_eq!(is_limited, !manager().runs_images(), "{limits}");
    let user = Account::lookup(if manager() == Backend::SystemdUser { "tester" } else { "_app" }).unwrap().unwrap();
    assert_eq!([app.status("Uid"), app.status("Gid")], [user.uid, user.gid].map(|id| id.to_string()));
    assert_eq!(u64::from_str_radix(&app.status("CapEff"), 16), Ok(u64::from(port() < 1024) << 10));
    assert_eq!(layout().data_dir("app").join("events").metadata().unwrap().uid(), user.uid);
    let init = std::fs::read_to_string(layout().data_dir("app").join("init")).unwrap();
    assert_eq!(init, format!("{} {}\n", user.uid, machine::secret().len()));
    machine::assert_secret_is_kept();
    assert_order(("store", "start"), ("app", "start"));
    wait_until("the log has a line", || ctl(&["logs"]).exits(0).stdout.contains("on stdout"));
    assert_log_is_timed_and_bounded(&app);
    if manager() != Backend::SystemdUser {
        let control = layout().control_program("site").display().to_string();
        let seen = call(&["setpriv", "--reuid=tester", "--regid=tester", "--clear-groups", &control, "status"]);
        let app = if manager() == Backend::Oci { "app app: out of reach: its port passes" } else { "app app: healthy" };
        seen.exits(1).lacks(CANARY).says(app).says("the health of app store");
    }
    install(&project, &installer).exits(0);
    assert_eq!(Process::probe(port()).as_ref(), Some(&app));

    app.signal("KILL");
    if machine::supervises() {
        wait_until("it is restarted", || events("app") == "start start");
        wait_until("it counts as healthy again", || ctl(&["status"]).code == Some(0));
    } else {
        wait_until("the crash is noticed", || ctl(&["status"]).code == Some(1));
        ctl(&["start"]).exits(0);
    }

    install(&project, &release(&project, "2.0.0")).exits(0);
    assert_eq!(get(port(), "/").as_deref(), Some("2.0.0"));
    assert_eq!([events("app"), events("store")], ["start start INT start", "start TERM start"]);
    assert_order(("app", "INT"), ("store", "TERM"));

    project.write("app/broken", "");
    install(&project, &release(&project, "3.0.0")).exits(1).says("this release is broken");
    assert_eq!(get(port(), "/").as_deref(), Some("2.0.0"));
    ctl(&["status"]).exits(0).says("2.0.0");
}

/// The machine has lost power since [`first_boot`].
#[test]
fn second_boot() {
    if manager() == Backend::Detached {
        ctl(&["status"]).exits(1).says("stopped");
        ctl(&["start"]).exits(0);
    }
    Process::await_probe(STORE_PORT);
    Process::await_probe(port()).assert_exact_words();
    wait_until("it is healthy", || ctl(&["status"]).code == Some(0));
    assert_eq!(get(port(), "/").as_deref(), Some("2.0.0"));

    // The definition itself has the signal and the order, for when Knarr is not the one who stops and starts.
    for (name, signal, port) in [("app", "INT", port()), ("store", "TERM", STORE_PORT)] {
        natively("stop", name).exits(0);
        wait_until("it has had its signal", || events(name).ends_with(signal) && Process::probe(port).is_none());
    }
    ctl(&["status"]).exits(1).says("stopped");
    natively("start", "app").exits(0);
    match manager() {
        Backend::SysV => {
            let links = call(&["ls", "/etc/rc2.d"]).stdout;
            assert!(links.find("store").unwrap() < links.find("app").unwrap(), "{links}");
        }
        Backend::Oci => {}
        _ => wait_until("store has been started for app", || Process::probe(STORE_PORT).is_some()),
    }
    Process::await_probe(port());

    ctl(&["uninstall", "--purge", "--yes"]).exits(0);
    machine::assert_no_probe_runs();
    let ours = |path: &PathBuf| {
        let name = path.file_name().unwrap().to_string_lossy();
        let stem = name.trim_start_matches(['S', 'K', '0', '1', '2', '3']).split('.').next().unwrap_or_default();
        ["app", "store"].contains(&stem) && !path.starts_with("/tmp") && !path.starts_with("/run")
    };
    assert_eq!(machine::files().filter(ours).collect::<Vec<_>>(), [""; 0].map(PathBuf::from));
    if manager().runs_images() {
        for kind in ["container", "image", "secret"] {
            assert_eq!(call(&["podman", kind, "ls", "--quiet"]).exits(0).stdout, "", "a {kind} is left");
        }
    }
}
