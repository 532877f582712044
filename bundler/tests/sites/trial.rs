//! `install --trial` of apps on the host.

use std::os::unix::net::UnixListener;
use std::process::Stdio;

use crate::support::ledger::{Ledger, fingerprint};
use crate::support::{Outcome, Site, wait_until};

fn trial(ledger: &Ledger, site: &Site, extra: &str) -> Outcome {
    let outcome =
        site.ctl(&["install", "--trial", "--yes", "--json", ledger.release_with("2", "", extra).to_str().unwrap()]);
    assert!(!site.path("var/lib/knarr/products/site/trial").exists() && !site.path("var/lib/knarr/snapshots").exists());
    site.ctl(&["status"]).exits(0).says("site 1 is healthy");
    outcome
}

#[test]
fn it_reports_each_migration_and_changes_nothing() {
    let ledger = Ledger::new();
    let site = ledger.installed();
    fs_err::write(site.path("var/lib/db/rows"), "real\n").unwrap();
    let (before, processes) = (fingerprint(&site), site.processes().len());
    let work = r#"cd "$KNARR_DATA_DIR"; cat ../db/rows; head -c 30000000 /dev/urandom >tmp; sleep 1; rm tmp"#;
    let passed = trial(&ledger, &site, work).exits(0).says("The trial passed").says(r#""line":"real""#).says("1 to 2");
    let report = passed.stdout.lines().find(|line| line.contains(r#""event":"trial""#)).unwrap();
    let migration = &serde_json::from_str::<serde_json::Value>(report).unwrap()["migrations"][0];
    assert!(migration["app"] == "client" && migration["seconds"].as_f64() >= Some(1.0), "{report}");
    assert!((30_000_000..31_000_000).contains(&migration["bytes"].as_u64().unwrap()), "{report}");

    trial(&ledger, &site, "echo no such column; exit 1")
        .exits(1)
        .says("no such column")
        .says("still has 1")
        .lacks("undone");
    assert_eq!((fingerprint(&site), site.processes().len()), (before, processes));
}

#[test]
fn it_reaches_nothing_that_is_live() {
    let ledger = Ledger::new();
    let site = ledger.installed();
    // Unlike the site, this folder is one that the sandbox shows.
    let shown = tempfile::tempdir_in("/var/lib").unwrap();
    let (_socket, server) =
        (UnixListener::bind(shown.path().join("socket")), std::net::TcpListener::bind("127.0.0.1:0"));
    let (folder, port) = (shown.path().display(), server.as_ref().unwrap().local_addr().unwrap().port());
    let probe = format!(
        r#"connects() {{ python3 -c "import socket; socket.socket(socket.$1).connect($2)" 2>/dev/null; }}
        [ -S {folder}/socket ]; echo written >{folder}/file; echo written >/tmp/knarr-trial-test
        connects AF_INET "('127.0.0.1', {})"
        if connects AF_UNIX "'{folder}/socket'" || connects AF_INET "('127.0.0.1', {port})" || kill -0 {}; then exit 1; fi
        [ "$(ls /sys/class/net)" = lo ] && [ ! -w /proc/sys/vm/swappiness ]"#,
        ledger.port,
        std::process::id()
    );
    trial(&ledger, &site, &probe).exits(0);
    assert!(!shown.path().join("file").exists() && !std::path::Path::new("/tmp/knarr-trial-test").exists());

    std::os::unix::fs::symlink(shown.path(), site.path("var/lib/db/theirs")).unwrap();
    trial(&ledger, &site, "").exits(4).says("a trial cannot copy what lies behind").says("db/theirs");
}

#[test]
fn a_kill_ends_all_of_it_and_the_next_change_removes_the_copy() {
    let ledger = Ledger::new();
    let site = ledger.installed();
    let word = format!("600.{}", ledger.port);
    let mut command =
        site.command(ledger.release_with("2", "", &format!("sleep {word}")), &["install", "--trial", "--yes"]);
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    let migrates = || ledger.project.shell(&format!("pgrep -xf 'sleep {word}'")).code == Some(0);
    wait_until("it migrates", migrates);
    assert_eq!(ledger.rows(), "first\n");
    child.kill().and_then(|()| child.wait()).unwrap();
    wait_until("the migration is gone", || !migrates());
    site.ctl(&["configure", "--yes", "--set=place=south"]).exits(0);
    assert!(!site.path("var/lib/knarr/products/site/trial").exists());
}
