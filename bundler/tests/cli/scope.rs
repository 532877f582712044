//! A change stops and snapshots only the apps that it has to.

use std::fs;

use serde_json::{Value, json};

use crate::support::trio::Trio;

#[test]
fn a_value_restarts_only_the_app_that_sees_a_difference() {
    let site = Trio::new().installed();
    let set = |value: &str, said: &str| {
        site.restarted_by(|| drop(site.ctl(&["configure", "--yes", "--set", value]).exits(0).says(said)))
    };
    assert_eq!(set("db=first", "app db on the host (detached): keep as it is"), "");
    assert_eq!(set("db=second", "stop db and snapshot its data"), "db");
    assert_eq!(set("db=second", "nothing to do"), "");

    site.ctl(&["stop", "api"]).exits(0);
    assert_eq!(set("db=third", "app api on the host (detached): restart, since it is stopped"), "db api");
}

#[test]
fn an_upgrade_its_failure_and_its_rollback_leave_the_other_apps_alone() {
    let trio = Trio::new();
    let (site, project) = (trio.installed(), &trio.project);
    let broken = trio.release("1.5.0", ["1", "1", "broken"]);
    assert_eq!(
        site.restarted_by(|| drop(site.install(&broken, project, &[]).exits(1).says("All is undone"))),
        "db api"
    );
    assert_eq!(site.rows("db") + &site.rows("api"), "");

    let new = trio.release("2.0.0", ["1", "1", "2"]);
    let plan: Value = serde_json::from_str(&site.run(&new, &["plan", "--json"]).exits(0).stdout).unwrap();
    let app = |name, action, reason, stops| json!({"name": name, "machine": null, "action": action, "reason": reason, "stops": stops, "snapshot": stops});
    let expected = [
        app("api", "replace", "it has new software", true),
        app("db", "restart", "api writes to its data", true),
        app("proxy", "nothing", "nothing that it sees changes", false),
    ];
    assert_eq!(plan["apps"], json!(expected));
    assert_eq!(site.restarted_by(|| drop(site.install(&new, project, &[]).exits(0))), "db api");
    assert_eq!([site.snapshotted(), site.rows("db"), site.rows("proxy")], ["db api", "1.0.0 to 2.0.0;", ""]);

    fs::write(site.path("var/lib/proxy/rows"), "since\n").unwrap();
    let rollback = || drop(site.ctl(&["rollback", "--yes", "--restore-data"]).exits(0).says("The data of proxy stays"));
    assert_eq!(site.restarted_by(rollback), "db api");
    assert_eq!([site.rows("db"), site.rows("api"), site.rows("proxy")], ["", "", "since;"]);
}

#[test]
fn data_that_was_left_alone_is_migrated_from_the_release_before() {
    let trio = Trio::new();
    let site = trio.installed();
    for (version, builds, restarted) in [("2.0.0", ["1", "1", "1"], ""), ("3.0.0", ["1", "2", "1"], "proxy")] {
        let file = trio.release(version, builds);
        assert_eq!(site.restarted_by(|| drop(site.install(&file, &trio.project, &[]).exits(0))), restarted);
    }
    assert_eq!([site.rows("db"), site.rows("proxy")], ["", "2.0.0 to 3.0.0;"]);
    assert_eq!(site.restarted_by(|| drop(site.ctl(&["rollback", "--yes", "--keep-data"]).exits(0))), "proxy");
}

#[test]
fn a_check_sees_the_new_release_and_files_before_anything_stops() {
    let trio = Trio::new();
    let (site, new) = (trio.installed(), trio.release("2.0.0", ["2", "1", "2"]));
    fs::write(site.path("etc/api/own"), "added\n").unwrap();
    let install = || site.install(&new, &trio.project, &["--set=api=bad", "--set=proxy=second"]);
    assert_eq!(site.restarted_by(|| drop(install().exits(1).says("the check hook of api").lacks("Stopping"))), "");
    assert_eq!(
        [site.read("var/log/api/checked"), site.read("var/log/proxy/loaded")],
        ["2 bad added first\n", "first\n"]
    );
    assert!(!site.path("var/lib/knarr/check").exists());
}
