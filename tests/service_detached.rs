//! The detached manager, on real processes.

use std::path::Path;
use std::time::{Duration, Instant};

use knarr::internal::service::{Manager, Status};
use knarr::layout::Layout;
use knarr::service::{Backend, ServiceSpec};

struct Site {
    root: tempfile::TempDir,
    manager: Manager,
    spec: ServiceSpec,
}

impl Site {
    fn running(script: &str) -> Self {
        let root = tempfile::Builder::new().prefix("a %h $b 'å\" ").tempdir().unwrap();
        let mut spec = ServiceSpec::new("app", "/bin/sh");
        spec.args = vec!["-c".into(), script.into()];
        spec.working_dir = root.path().into();
        spec.secret_env.insert("SECRET".into(), "canary\n\\".into());
        let site = Self { manager: Manager::new(Backend::Detached, &Layout::new(root.path())), root, spec };
        site.manager.install(&site.spec).unwrap();
        site.manager.start(&site.spec).unwrap();
        site
    }

    fn status(&self) -> Status {
        self.manager.status(&self.spec).unwrap()
    }

    fn pid(&self) -> u32 {
        let Status::Running { pid: Some(pid) } = self.status() else { panic!("{}", self.status()) };
        pid
    }

    /// The log, once its last line is `ready`.
    fn log(&self) -> String {
        let log = || self.manager.logs(&self.spec, 100).unwrap();
        eventually(|| log().ends_with("ready"));
        log()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.manager.remove(&self.spec).unwrap();
    }
}

#[track_caller]
fn eventually(mut done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !done() {
        assert!(started.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn alive(pid: impl std::fmt::Display) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat"))
        .is_ok_and(|stat| !stat.contains(") Z ") && !stat.contains(") X "))
}

#[test]
fn every_verb_can_be_repeated() {
    let site = Site::running(r#"printf '%s\nready\n' "$SECRET"; exec sleep 600"#);
    let (manager, spec, pid) = (&site.manager, &site.spec, site.pid());
    assert_eq!(site.log(), "canary\n\\\nready");
    manager.install(spec).unwrap();
    manager.start(spec).unwrap();
    assert_eq!(site.pid(), pid);
    assert!(manager.installed_as(spec) && manager.taken("app").is_some());
    let mut other = spec.clone();
    other.secret_env.clear();
    assert!(!manager.installed_as(&other));
    for _ in 0..2 {
        manager.stop(spec).unwrap();
        assert_eq!(site.status(), Status::Stopped);
    }
    assert!(!alive(pid));
    for _ in 0..2 {
        manager.remove(spec).unwrap();
        assert!(manager.taken("app").is_none() && !site.root.path().join("var/lib/knarr/services").exists());
    }
}

#[test]
fn a_zombie_has_failed_and_its_orphans_are_ended() {
    let site = Site::running("setsid sleep 600 & echo $!; env -i sleep 600 & echo $!; echo ready; exit 3");
    eventually(|| site.status() == Status::Failed("it has exited (exit status: 3)".into()));
    let log = site.log();
    site.manager.stop(&site.spec).unwrap();
    let orphans: Vec<u32> = log.lines().take(2).map(|pid| pid.parse().unwrap()).collect();
    assert!(matches!(orphans[..], [first, second] if !alive(first) && !alive(second)), "{log}");
}

#[test]
fn an_orphan_that_is_starting_another_program_is_ended() {
    // It does so all the time, for as long as its folder is there.
    let script = r#"echo 'exec /bin/sh "$PWD/again"' >again
        setsid sh -c 'echo $$; echo ready; exec sh again' & exit"#;
    for _ in 0..100 {
        let site = Site::running(script);
        eventually(|| matches!(site.status(), Status::Failed(_)));
        let log = site.log();
        site.manager.stop(&site.spec).unwrap();
        assert!(!alive(log.lines().next().unwrap()), "{log}");
    }
}

#[test]
fn what_ignores_the_signal_is_killed_after_the_timeout() {
    let mut site = Site::running("trap '' TERM; env -i setsid sleep 600 >/dev/null & echo $!; echo ready; wait");
    site.spec.stop.timeout_secs = 1;
    let (main, log) = (site.pid(), site.log());
    site.manager.stop(&site.spec).unwrap();
    assert!(!alive(main) && !alive(log.lines().next().unwrap()));
}

#[test]
fn a_recycled_pid_is_left_alone() {
    let (site, stranger) = (Site::running("exit"), Site::running("exec sleep 600"));
    let record = |site: &Site| site.root.path().join("var/lib/knarr/services/detached/app/pid");
    let mut fields: Vec<_> = std::fs::read_to_string(record(&stranger)).unwrap().split(' ').map(String::from).collect();
    fields[21] = "1".into();
    std::fs::write(record(&site), fields.join(" ")).unwrap();
    assert!(matches!(site.status(), Status::Failed(_)));
    site.manager.stop(&site.spec).unwrap();
    assert!(alive(stranger.pid()));
}

#[test]
fn no_file_or_terminal_leaks() {
    let _inheritable = rustix::fs::open("/dev/zero", rustix::fs::OFlags::RDONLY, rustix::fs::Mode::empty()).unwrap();
    let site = Site::running("echo ready; exec sleep 600");
    let pid = site.pid();
    let open = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    assert!(!open.flat_map(|fd| fd.path().read_link()).any(|file| file == Path::new("/dev/zero")));
    let pid = rustix::process::Pid::from_raw(pid as i32);
    assert_eq!(rustix::process::getsid(pid).ok(), pid);
}

#[test]
fn follow_gives_new_lines_and_idle_calls() {
    let site = Site::running("echo ready; until [ -e go ]; do sleep 0.05; done; echo one; echo two; exec sleep 600");
    site.log();
    let mut seen = Vec::new();
    let mut each = |line: &str| {
        std::fs::write(site.root.path().join("go"), "").unwrap();
        seen.push(line.to_owned());
        line != "two" && seen.len() < 60
    };
    site.manager.follow(&site.spec, &mut each).unwrap();
    assert_eq!(seen[0], "");
    assert_eq!(seen.iter().filter(|line| !line.is_empty()).collect::<Vec<_>>(), ["one", "two"]);
}

#[test]
fn a_missing_program_is_named() {
    let mut site = Site::running("exit");
    site.manager.stop(&site.spec).unwrap();
    site.spec.exec = "/no/such/program".into();
    assert!(format!("{:#}", site.manager.start(&site.spec).unwrap_err()).contains("cannot run /no/such/program"));
    assert_eq!(site.status(), Status::Stopped);
}
