//! Kills a change that leaves some apps running. Their processes and their data must be left alone throughout.

use std::fs;

use crate::kill::SYSTEM_CALLS;
use crate::support::kill::{at_each, run_killed_at};
use crate::support::trio::Trio;
use crate::support::{Site, wait_until};

/// Has the next run end the interrupted change.
fn recover(site: &Site) {
    site.ctl(&["start", "--yes"]).exits(0);
    assert!(!site.path("var/lib/knarr/check").exists());
}

#[test]
fn a_reload_survives_a_kill() {
    let site = Trio::new().installed();
    let mut live = "first".to_owned();
    at_each(&SYSTEM_CALLS, |call, nth| {
        let (new, mut killed) = (format!("{call}-{nth}"), false);
        let command = site
            .command(site.path("usr/local/sbin/site-ctl"), &["configure", "--yes", "--set", &format!("proxy={new}")]);
        let restarted = site.restarted_by(|| {
            killed = run_killed_at(&command, call, nth).code.is_none();
            recover(&site);
        });
        assert_eq!((restarted, site.snapshotted()), Default::default(), "at {new}");
        // The state, the file and the process agree on one of the two values.
        if site.ctl(&["values"]).exits(0).stdout.contains(&new) {
            live.clone_from(&new);
        }
        assert!(killed || live == new, "at {new}");
        wait_until("the files are read", || site.read("var/log/proxy/loaded").trim() == live);
        assert_eq!(
            (site.read("etc/proxy/conf").trim(), site.path("etc/proxy").read_dir().unwrap().count()),
            (&*live, 1)
        );
        killed
    });
}

#[test]
fn a_partial_upgrade_survives_a_kill() {
    let trio = Trio::new();
    let (site, new) = (trio.installed(), trio.release("2.0.0", ["1", "1", "2"]));
    at_each(&SYSTEM_CALLS[..2], |call, nth| {
        let (case, mut killed) = (format!("{call}-{nth}"), false);
        let restarted = site.restarted_by(|| {
            killed = run_killed_at(&site.command(&new, &["install", "--yes"]), call, nth).code.is_none();
            fs::write(site.path("var/lib/proxy/rows"), &case).unwrap();
            recover(&site);
        });
        let is_new = site.read("opt/api/current/build") == "2\n";
        let (rows, snapshots) = if is_new { ("1.0.0 to 2.0.0;", "db api") } else { ("", "") };
        assert!(!restarted.contains("proxy") && (killed || is_new), "at {case}: {restarted}");
        assert_eq!(
            [site.rows("db"), site.rows("api"), site.rows("proxy"), site.snapshotted()],
            [rows, rows, &case, snapshots]
        );
        if is_new {
            site.ctl(&["rollback", "--yes", "--restore-data"]).exits(0);
        }
        killed
    });
}
