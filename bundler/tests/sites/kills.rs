//! Kills while data is adopted, snapshotted and restored on a site that is not pristine.

use crate::hazards::HAZARDS;
use crate::rig::{BAD, GOOD, Rig};
use crate::support::kill::{at_each, run_killed_at};

/// A restore is made of these.
const SYSTEM_CALLS: [&str; 3] = ["syncfs", "renameat", "unlinkat"];

/// A failing upgrade is killed at each point, on one site. The next run must bring the data back as it was.
fn kill_failing_upgrade(rig: &Rig) {
    let before = (rig.data(), rig.foreign());
    at_each(&SYSTEM_CALLS, |call, nth| {
        let outcome = run_killed_at(&rig.command(BAD, &["install", "--yes"]), call, nth);
        let recovery = rig.run(GOOD[0], &["start"]).exits(0);
        assert_eq!((rig.data(), rig.foreign()), before, "killed at {call} {nth}:\n{}", recovery.text());
        outcome.code.is_none()
    });
}

#[test]
fn a_restore_onto_a_full_disk_survives_a_kill() {
    let rig = Rig::new();
    rig.sh(r#"mkdir -p "$D"; mount -t tmpfs -o size=4m disk "$D"; echo 'cat /dev/zero >filler' >mischief"#);
    rig.install(GOOD[0], &[]).exits(0);
    rig.sh(r#"head -c 3M /dev/urandom >"$D/big""#);
    kill_failing_upgrade(&rig);
}

#[test]
fn a_restore_through_links_and_mounts_survives_a_kill() {
    let rig = Rig::installed();
    for hazard in HAZARDS.iter().filter(|hazard| ["wal", "vol", "to-folder", "mnt-bind"].contains(&hazard.path)) {
        rig.sh(hazard.lines);
    }
    kill_failing_upgrade(&rig);
}

#[test]
fn an_adoption_survives_a_kill() {
    at_each(&["syncfs", "fdatasync"], |call, nth| {
        let rig = Rig::new();
        rig.sh(r#"mkdir -p "$D"; echo precious >"$D/rows""#);
        let data = rig.data();
        let outcome = run_killed_at(&rig.command(GOOD[0], &["install", "--yes", "--adopt", "web"]), call, nth);
        let recovery = rig.run(GOOD[0], &["start"]);
        assert_eq!(rig.data(), data, "killed at {call} {nth}:\n{}", recovery.text());
        rig.install(GOOD[0], &["--adopt", "web"]).exits(0);
        assert_eq!(rig.data(), data, "killed at {call} {nth}");
        outcome.code.is_none()
    });
}
