//! Kills a restore. The next run must end with all of the site's own data, answers and identity, or all of the backup's.

use crate::kill::SYSTEM_CALLS;
use crate::support::Site;
use crate::support::kill::{at_each, run_killed_at};
use crate::support::ledger::{Ledger, fingerprint};

/// A live site, its fingerprint, and that of another site. Their backups are `own` and `other`.
pub fn two_sites(ledger: &Ledger, site: &Site) -> [String; 2] {
    let other = ledger.installed();
    fs_err::write(other.path("var/lib/client/other"), "other").unwrap();
    ledger.back_up(&other, "other");
    let theirs = fingerprint(&other);
    drop(other);
    site.install(&ledger.project.path("1"), &ledger.project, &["--set=place=own"]).exits(0);
    fs_err::write(site.path("var/lib/db/rows"), "own").unwrap();
    ledger.back_up(site, "own");
    [fingerprint(site), theirs]
}

#[test]
fn on_a_live_site() {
    let (ledger, site) = (Ledger::new(), Site::new());
    let [own, other] = two_sites(&ledger, &site);
    at_each(&SYSTEM_CALLS, |call, nth| {
        let restore = site.command(ledger.file("1"), &["restore", "--yes", &ledger.file("other")]);
        let killed = run_killed_at(&restore, call, nth).code.is_none();
        site.ctl(&["start", "--yes"]).exits(0).lacks("not undone");
        assert!(!site.path("var/lib/knarr/snapshots").exists(), "at {call} {nth}");
        if fingerprint(&site) == other {
            ledger.restore(&site, "1", "own", &[]).exits(0);
        } else {
            assert!(killed);
        }
        assert_eq!(fingerprint(&site), own, "at {call} {nth}");
        killed
    });
}

#[test]
fn on_an_empty_host() {
    let ledger = Ledger::new();
    let [own, _] = two_sites(&ledger, &Site::new());
    at_each(&SYSTEM_CALLS[..2], |call, nth| {
        let site = Site::new();
        let restore = site.command(ledger.file("1"), &["restore", "--yes", &ledger.file("own")]);
        let killed = run_killed_at(&restore, call, nth).code.is_none();
        ledger.restore(&site, "1", "own", &[]).exits(0);
        assert_eq!(fingerprint(&site), own, "at {call} {nth}");
        killed
    });
}
