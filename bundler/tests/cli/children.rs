//! A run ends all that it started, and nothing that another started.

use std::fs;

use crate::support::{Project, Site, wait_until};

/// Starts a process that has left its parent, its session and its environment.
const STRAY: &str = "(env -i setsid /bin/sh -c 'echo $$ >pid.new; mv pid.new pid; exec sleep 600' &)
until [ -e pid ]; do sleep 0.1; done";

/// An app with these `fields`, whose program `hook` runs `script` in the folder that it gives.
fn project(fields: &str, script: &str) -> Project {
    let project = Project::new();
    project.program("web/run", "#!/bin/sh\nexec sleep 600\n").flow(r#"[InstallApp(spec: "web")]"#);
    project.program("web/hook", format!("#!/bin/sh\ncd {:?}\n{script}\n", project.path("")));
    project.manifest("1.0.0", &format!(r#"apps: {{"web": App(bundle: "web", exec: "run", {fields})}}"#));
    project
}

fn stray_runs(project: &Project) -> bool {
    let pid = fs::read_to_string(project.path("pid")).unwrap();
    fs::read_link(format!("/proc/{}/cwd", pid.trim())).is_ok()
}

#[test]
fn nothing_outlives_a_hook_that_ends_or_times_out() {
    for (rest, timeout, code) in [("", 100, 0), ("sleep 600", 5, 1)] {
        let fields = format!(r#"hooks: (init: ["hook"], timeout_secs: {timeout})"#);
        let (project, site) = (project(&fields, &format!("{STRAY}\n{rest}")), Site::new());
        site.install(&project.build(), &project, &[]).exits(code);
        assert!(!stray_runs(&project));
    }
}

#[test]
fn nothing_outlives_an_installer_that_is_killed_or_interrupted_twice() {
    for signals in ["KILL", "INT INT INT"] {
        let (project, site) = (project(r#"hooks: (init: ["hook"])"#, &format!("{STRAY}\nsleep 600")), Site::new());
        let arguments = ["install", "--yes", "--trust", &project.public_key()];
        let mut install = site.command(project.build(), &arguments).spawn().unwrap();
        wait_until("the hook has started its child", || project.path("pid").exists());
        assert!(stray_runs(&project));
        project.shell(&format!("for signal in {signals}; do kill -s $signal {}; sleep 0.5; done", install.id()));
        install.wait().unwrap();
        wait_until("the child is gone", || !stray_runs(&project));
    }
}

#[test]
fn the_end_of_a_health_check_leaves_another_runs_hook_alone() {
    let script = "if [ -e hold-$1 ]; then mv hold-$1 held-$1; while [ -e held-$1 ]; do sleep 0.1; done; fi";
    let fields = r#"health: Exec(argv: ["hook", "check"]), hooks: (migrate: ["hook", "migrate"])"#;
    let (project, site) = (project(fields, script), Site::new());
    site.install(&project.build(), &project, &[]).exits(0);
    let next = project.edit("knarr.ron", "1.0.0", "2.0.0").build_as("2.run");
    project.write("hold-check", "").write("hold-migrate", "");

    let mut status = site.command(project.path("site.run"), &["status"]).spawn().unwrap();
    wait_until("the check is held", || project.path("held-check").exists());
    let mut upgrade = site.command(next, &["install", "--yes"]).spawn().unwrap();
    wait_until("the migration is held", || project.path("held-migrate").exists());
    fs::remove_file(project.path("held-check")).unwrap();
    status.wait().unwrap();
    fs::remove_file(project.path("held-migrate")).unwrap();
    assert!(upgrade.wait().unwrap().success());
}

#[test]
fn a_hooks_output_is_not_stored_and_its_end_is_shown() {
    let script = "yes row | head -c 20M; test -p /dev/stdout && echo last words >/dev/stderr; exit 3";
    let (project, site) = (project(r#"hooks: (init: ["hook"])"#, script), Site::new());
    site.install(&project.build(), &project, &[]).exits(1).says("exit status: 3").says("row\nlast words");
}
