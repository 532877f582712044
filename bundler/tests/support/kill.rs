//! Killing a command at a chosen system call, with strace.

use std::process::Command;

use super::{Outcome, run};

/// Any work on an app has more durable writes than this. Fewer means that strace no longer sees them.
pub const FEWEST_POINTS: usize = 8;

/// Kills a command at its `nth` use of a system call. It has an exit code only if it made fewer.
pub fn run_killed_at(command: &Command, call: &str, nth: usize) -> Outcome {
    let (trace, inject) = (format!("trace={call}"), format!("inject={call}:signal=KILL:when={nth}"));
    let mut strace = Command::new("strace");
    run(strace
        .args(["-o", "/dev/null", "-e", &trace, "-e", &inject])
        .arg(command.get_program())
        .args(command.get_args()))
}

/// Calls `attempt` with each use of these system calls, until it says that the command was not killed.
pub fn at_each(calls: &[&str], mut attempt: impl FnMut(&str, usize) -> bool) {
    let kills: usize = calls.iter().map(|call| (1..).take_while(|nth| attempt(call, *nth)).count()).sum();
    assert!(kills >= FEWEST_POINTS, "strace killed it only {kills} times");
    println!("killed at {kills} points");
}
