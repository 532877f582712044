//! A change that leaves an app running, under every manager.

use std::path::PathBuf;

use crate::conformance::{ctl, install, layout};
use crate::machine::manager;
use crate::support::Project;

/// Notes each start and reload with its `conf`. It exits once nothing answers on the port `$2`, and is slow to stop.
const SERVE: &str = r#"note() { echo "$1 $(cat "$KNARR_CONFIG_DIR/conf")" >>"$KNARR_LOG_DIR/events"; }
trap 'note reload' HUP
trap 'kill $!; sleep 4; exit' TERM
note start
httpd -f -p "127.0.0.1:$1" -h www &
while sleep 1; do wget -qO /dev/null "http://127.0.0.1:$2/" || { kill $!; exit 1; }; done
"#;
/// Takes longer than any manager waits before it restarts an app, and fails if its own app has been started meanwhile.
const MIGRATE: &str = "sleep 6; ! wget -qO /dev/null http://127.0.0.1:8091/";
const CHECK: &str = "test -n \"$SECRET\" && ! grep bad $KNARR_CONFIG_DIR/conf";

/// `front` needs `base`, of which alone each release has new software.
fn release(project: &Project, version: &str) -> PathBuf {
    let container = if manager().runs_images() { "container: Scratch," } else { "" };
    let app = |name: &str, port: u16, page: &str, more: &str| {
        project.program(&format!("{name}/busybox"), std::fs::read("/usr/bin/busybox").unwrap());
        project.write(&format!("{name}/serve"), SERVE).write(&format!("{name}/www/index.html"), page);
        format!(
            r#""{name}": App(bundle: "{name}", exec: "busybox", args: ["sh", "serve", "{port}", "8091"], {container}
                writes: [], health: Http(port: {port}), files: {{"conf": Value("{name}")}}, {more})"#
        )
    };
    let base = app("base", 8091, version, &format!(r#"hooks: (migrate: ["busybox", "sh", "-c", {MIGRATE:?}])"#));
    let more = format!(
        r#"after: ["base"], env: {{"SECRET": "${{{{ secret }}}}"}}, reload: (signal: "HUP"),
            hooks: (check: ["busybox", "sh", "-c", {CHECK:?}])"#
    );
    let values = r#"values: {"secret": Secret(), "base": Text(default: "one"), "front": Text(default: "one")}"#;
    project.manifest(version, &format!("apps: {{{base}, {}}}, {values}", app("front", 8092, "front", &more)));
    project.flow(r#"[InstallApp(spec: "base"), InstallApp(spec: "front")]"#).build()
}

fn events(app: &str) -> String {
    std::fs::read_to_string(layout().log_dir(app).join("events")).unwrap().trim().replace('\n', ", ")
}

#[test]
fn an_app_is_checked_and_reloaded_and_does_not_start_one_that_is_being_upgraded() {
    let project = Project::new();
    install(&project, &release(&project, "1.0.0")).exits(0);
    ctl(&["configure", "--yes", "--set=front=bad"]).exits(1).says("the check hook of front").says("All is undone");
    ctl(&["configure", "--yes", "--set=front=two"]).exits(0);
    crate::support::wait_until("it has reloaded", || events("front") == "start one, reload two");
    assert_eq!(events("base"), "start one");

    install(&project, &release(&project, "2.0.0")).exits(0);
    assert_eq!(events("base"), "start one, start one");
    ctl(&["status"]).exits(0);
    ctl(&["uninstall", "--purge", "--yes"]).exits(0);
}
