//! Kills the installer at every journalled point and at seeded random moments.

use std::process::Stdio;

use rand::{Rng, SeedableRng};

use crate::rig::{Rig, Work};
use crate::support::Site;
use crate::support::kill::{FEWEST_POINTS, run_killed_at};
use crate::support::rotation::Rotation;

/// A journal entry is written between the first two; every other durable write ends in the third.
pub const SYSTEM_CALLS: [&str; 3] = ["ftruncate", "fdatasync", "fsync"];
const RANDOM_KILLS: usize = 15;

fn kill_everywhere(work: Work) {
    let rig = Rig::new(work);
    let (whole, mut took) = rig.references();
    let mut kills = 0;
    // An uninstall has no journal entries: its steps are deletions.
    let deletions = ["unlink", "rmdir"].into_iter().filter(|_| work == Work::Uninstall);
    for call in SYSTEM_CALLS.into_iter().chain(deletions) {
        for nth in 1.. {
            let site = Site::new();
            rig.prepare(&site);
            let outcome = run_killed_at(&rig.command(&site), call, nth);
            if outcome.code.is_some() {
                outcome.exits(rig.exit_code());
                let unused = work == Work::Uninstall && call == "ftruncate";
                assert!(nth > 1 || unused, "{work:?} never calls {call}: name the call that it makes now");
                break;
            }
            kills += 1;
            rig.recover(&site, &whole, kills % 2 == 0, &format!("{work:?} killed at {call} {nth}"));
        }
    }
    assert!(kills >= FEWEST_POINTS, "strace killed {work:?} only {kills} times");

    let mut random = rand::rngs::StdRng::seed_from_u64(work as u64);
    let mut hits = 0;
    for round in 0..RANDOM_KILLS {
        let site = Site::new();
        rig.prepare(&site);
        let mut child =
            rig.command(&site).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let delay = took.mul_f64(random.r#gen());
        std::thread::sleep(delay);
        child.kill().unwrap();
        match child.wait().unwrap().code() {
            None => hits += 1,
            // It had ended, so it is faster than when it was timed.
            Some(_) => took = delay,
        }
        rig.recover(&site, &whole, round % 2 == 0, &format!("{work:?} killed in round {round}"));
    }
    assert!(hits > 0, "{work:?} had ended before each of the random kills");
    println!("{work:?}: killed at {kills} points and {hits} random moments");
}

#[test]
fn install_survives_a_kill() {
    kill_everywhere(Work::Install);
}

#[test]
fn upgrade_survives_a_kill() {
    kill_everywhere(Work::Upgrade);
}

#[test]
fn undoing_survives_a_kill() {
    kill_everywhere(Work::FailingUpgrade);
}

#[test]
fn rollback_survives_a_kill() {
    kill_everywhere(Work::Rollback);
}

#[test]
fn uninstall_survives_a_kill() {
    kill_everywhere(Work::Uninstall);
}

/// One rotation succeeds, and the other fails after its hook. Both run on one site, from whatever password it has.
#[test]
fn a_rotation_leaves_one_password_after_a_kill() {
    let (product, site) = (Rotation::new(), Site::new());
    let installer = product.release("1.0.0");
    site.install(&installer, &product.project, &[]).exits(0);
    for (mode, code) in [("--set=mode=plain", 0), ("--set=mode=broken", 1)] {
        let command = site.command(&installer, &["configure", "--yes", "--regenerate=password", mode]);
        let (mut kept, mut rotated) = (0, 0);
        for call in SYSTEM_CALLS {
            for nth in 1.. {
                let (before, outcome) = (product.password(&site), run_killed_at(&command, call, nth));
                if outcome.code.is_some() {
                    outcome.exits(code);
                    break;
                }
                let recovery = site.run(&installer, &["start", "--yes"]).text();
                assert!(!recovery.contains("not undone"), "{mode}, killed at {call} {nth}:\n{recovery}");
                *(if product.password(&site) == before { &mut kept } else { &mut rotated }) += 1;
            }
        }
        assert!(kept >= FEWEST_POINTS && (rotated > 0) == (code == 0), "{mode}: {kept} kept, {rotated} rotated");
        println!("Rotation with {mode}: killed at {} points", kept + rotated);
    }
}
