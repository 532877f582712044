//! Apps that start and stop together.

use crate::support::{Project, Site};

/// It has the file `up` while it runs. It ends only once `$1` has been told to stop too, or else leaves a note.
const SERVE: &str = r#"#!/bin/sh
cd "$KNARR_LOG_DIR"
end() {
    rm up
    for _ in $(seq 200); do [ -e "../$1/up" ] || exit 0; sleep 0.05; done
    touch ../alone; exit 0
}
trap 'end $1' TERM
touch up
while :; do sleep 0.1; done
"#;

/// `a` and `b` are each healthy only while the other is up.
fn release(project: &Project, version: &str, of_b: &str) -> std::path::PathBuf {
    let app = |other: &str, more: &str| {
        format!(
            r#"App(bundle: "app", exec: "serve", args: ["{other}"], {more}
                health: Exec(argv: ["/bin/sh", "-c", "cd $KNARR_LOG_DIR; test -e up -a -e ../{other}/up"], timeout_secs: 3))"#
        )
    };
    project.program("app/serve", SERVE).write("app/version", version);
    project.manifest(version, &format!(r#"apps: {{"a": {}, "b": {}}}"#, app("b", "writes: [],"), app("a", of_b)));
    project.flow(r#"[InstallApp(spec: "a"), InstallApp(spec: "b")]"#).build_as(version)
}

#[test]
fn independent_apps_start_and_stop_together() {
    let (project, site) = (Project::new(), Site::new());
    for version in ["1.0.0", "2.0.0"] {
        site.install(&release(&project, version, "writes: [],"), &project, &[]).exits(0).says("b is healthy");
    }
    site.ctl(&["restart"]).exits(0);
    site.ctl(&["uninstall", "--yes"]).exits(0);
    assert!(!site.path("var/log/alone").exists() && site.processes().is_empty());
}

#[test]
fn an_app_that_may_need_the_one_before_it_waits_for_that() {
    let project = Project::new();
    for of_b in ["", r#"writes: ["a"],"#, r#"writes: [], after: ["a"],"#] {
        let failed = Site::new().install(&release(&project, "1.0.0", of_b), &project, &[]);
        failed.exits(1).says("a is not healthy").lacks("Starting b");
    }
}
