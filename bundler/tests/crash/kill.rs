//! Kills the installer at every journalled point and at seeded random moments.

use std::process::{Command, Stdio};

use rand::{Rng, SeedableRng};

use crate::rig::{FEWEST_POINTS, Rig, Work};
use crate::support::{Site, run};

/// A journal entry is written between the first two; every other durable write ends in the third.
const SYSTEM_CALLS: [&str; 3] = ["ftruncate", "fdatasync", "fsync"];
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
            let command = rig.command(&site);
            let mut strace = Command::new("strace");
            strace.args([
                "-o",
                "/dev/null",
                "-e",
                &format!("trace={call}"),
                "-e",
                &format!("inject={call}:signal=KILL:when={nth}"),
            ]);
            let outcome = run(strace.arg(command.get_program()).args(command.get_args()));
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
