use std::path::Path;
use std::time::Duration;

use super::child::{Child, Stream};
use super::command::{Capture, Command, command};
use super::reaper::Orphans;
use crate::poll;

const LONG: Duration = Duration::from_secs(60);

fn sh(script: &str) -> Command {
    let mut shell = command("sh");
    shell.args(["-c", script]);
    shell
}

/// The process id that a child prints first.
fn printed_pid(child: &Child) -> String {
    assert!(poll::until(LONG, || !child.tail(1, 100).unwrap().is_empty()));
    child.tail(1, 100).unwrap()
}

fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn a_run_takes_input_and_gives_output_of_any_size() {
    let text = "line\n".repeat(100_000);
    assert_eq!(sh("tee /dev/stderr").input(text.as_bytes()).unwrap().run().unwrap(), text);
    assert_eq!(command("cat").run().unwrap(), "");
}

#[test]
fn a_failure_names_the_program_and_carries_only_the_end_of_its_errors() {
    let end = Vec::from_iter((99_981..=100_000).map(|number| number.to_string())).join("\n");
    let failing = || sh("seq 100000 >&2; exit 3");
    let expected = format!("count failed (exit status: 3): {end}");
    assert_eq!(failing().name("count").run().unwrap_err().to_string(), expected);
    assert_eq!(failing().name("count").run_isolated().unwrap_err().to_string(), expected);
    assert_eq!(failing().output().unwrap().stderr.len(), 64 << 10);
    assert!(!failing().succeeds() && sh("true").succeeds());
    assert_eq!(command("/no/such").run().unwrap_err().to_string(), "cannot run /no/such");
}

#[test]
fn a_timeout_kills() {
    let error = sh("exec sleep 600").name("nap").timeout(Duration::from_secs(1)).run().unwrap_err();
    assert_eq!(error.to_string(), "nap did not end within 1 s");
    let mut child = sh("exec sleep 600").timeout(Duration::ZERO).spawn().unwrap();
    assert!(child.wait().is_err() && child.try_wait().unwrap().is_some());
}

#[test]
fn it_leads_its_own_process_group_unless_it_shares_this_one() {
    let leads = || sh(r#"[ "$(cut -d ' ' -f 5 /proc/$$/stat)" = $$ ]"#);
    assert!(leads().succeeds() && leads().new_session().succeeds());
    assert!(!leads().share_process_group().succeeds());
}

#[test]
fn a_dropped_child_is_reaped_and_takes_its_session_along() {
    let child = sh("echo $$; exec sleep 600").capture(Capture::Log).spawn().unwrap();
    let pid = printed_pid(&child);
    drop(child);
    assert!(!Path::new("/proc").join(pid).exists());

    let child = sh("sleep 600 & echo $!; wait").new_session().capture(Capture::Log).spawn().unwrap();
    let pid = printed_pid(&child);
    drop(child);
    assert!(poll::until(LONG, || !is_alive(&pid)));
}

#[test]
fn a_daemon_and_a_detached_child_live_on_and_can_print() {
    let folder = tempfile::tempdir().unwrap();
    let later = |file: &str| format!("for _ in $(seq 600); do [ -e go ] && echo && exec touch {file}; sleep 0.1; done");
    sh(&format!("{} &", later("daemon"))).current_dir(&folder).run_isolated().unwrap();
    sh(&later("detached")).current_dir(&folder).capture(Capture::Log).spawn().unwrap().detach();
    std::fs::write(folder.path().join("go"), "").unwrap();
    assert!(poll::until(LONG, || ["daemon", "detached"].iter().all(|file| folder.path().join(file).exists())));
}

#[test]
fn a_merged_pipe_keeps_the_order() {
    let mut shell = sh("echo 1; echo 2 >&2; echo 3");
    let (mut child, mut printed) = (shell.capture(Capture::MergedPipe).spawn().unwrap(), Vec::new());
    while child.has_open_pipes() {
        let keep = |stream, bytes: &[u8]| {
            assert_eq!(stream, Stream::Stdout);
            printed.extend_from_slice(bytes);
            Ok(())
        };
        child.read(LONG, keep).unwrap();
    }
    assert_eq!(printed, b"1\n2\n3\n");
}

#[test]
fn a_supervised_program_keeps_its_status_and_its_errors() {
    let run =
        |mut command: Command| command.supervise(Orphans::Kill).unwrap().name("it").run().unwrap_err().to_string();
    assert_eq!(run(sh("exit 3")), "it failed (exit status: 3)");
    assert_eq!(run(sh("kill -s USR1 $$")), "it failed (signal: 10 (SIGUSR1))");
    assert_eq!(run(command("/no/such")), "cannot run it");
}

#[test]
fn an_orphan_that_may_stay_goes_only_with_a_program_that_is_killed() {
    for (rest, stays) in [("", true), ("sleep 600", false)] {
        let mut shell = sh(&format!("(setsid sleep 600 & echo $!); {rest}"));
        let mut child = shell.supervise(Orphans::Keep).unwrap().capture(Capture::Log).spawn().unwrap();
        let pid = printed_pid(&child);
        assert!(!stays || child.wait().unwrap().success());
        drop(child);
        assert_eq!(is_alive(&pid), stays);
        assert!(!stays || sh(&format!("kill {pid}")).succeeds());
    }
}
