//! Native modules, and the protocol that they share with WASM.

use std::time::Duration;

use super::*;

fn native() -> Site {
    Site::new(json!({"runtime": "Native"}))
}

fn script(site: &Site, body: &str) -> knarr::Result<Reply> {
    site.run(format!("#!/bin/sh\n{body}\n").as_bytes(), json!({"list": [1, {"a": true}]}))
}

#[test]
fn the_request_is_the_documented_object() {
    let mut site = Site::new(json!({"runtime": "Native", "secrets": ["token"]}));
    let echo = r#"printf '{"data": %s}' "$(cat)""#;
    let mut expected = json!({
        "protocol": 1, "action": "apply", "kind": "Probe", "step": {"list": [1, {"a": true}]}, "vars": {"token": SECRET}
    });
    assert_eq!(script(&site, echo).unwrap().data, expected);
    site.action = Action::Undo;
    (expected["action"], expected["data"]) = (json!("undo"), json!({"was": 1}));
    assert_eq!(script(&site, echo).unwrap().data, expected);
}

#[test]
fn every_field_of_a_reply_is_optional() {
    let site = native();
    assert!(script(&site, "true").unwrap().summary.is_none());
    let reply = script(&site, r#"echo '{"summary": "done", "vars": {"n": 5, "b": true}, "later": 1}'; echo hi >&2"#);
    assert_eq!(
        serde_json::to_value(reply.unwrap()).unwrap(),
        json!({"summary": "done", "vars": {"b": "true", "n": "5"}, "data": null, "log": "hi\n"})
    );
}

#[test]
fn a_bad_ending_fails_the_step() {
    let site = native();
    for (body, reason) in [
        ("echo Starting; echo {}", "not one JSON object"),
        ("echo {}{}", "not one JSON object"),
        ("echo []", "not one JSON object"),
        (r#"echo '{"summary": 1}'"#, "`summary`"),
        (r#"echo '{"vars": {"a": []}}'"#, "the variable \"a\""),
        ("yes", "its output passed the limit of 1 MiB"),
        ("yes >&2", "its log passed the limit of 8 MiB"),
        ("seq 100 >&2; exit 7", "exit status: 7\nThe end of its log:\n  81\n"),
        ("kill -9 $$", "SIGKILL"),
    ] {
        fails(script(&site, body), reason);
    }
    fails(site.run(b"#!/no/python\n", json!({})), "its interpreter \"/no/python\" is not on this machine");
    fails(site.run(b"#!/bin/sh\r\n", json!({})), "its interpreter \"/bin/sh\\r\"");
}

#[test]
fn a_program_runs_from_memory_with_a_request_that_it_never_reads() {
    let program = fs::read("/bin/true").unwrap();
    assert!(native().run(&program, json!({"text": "x".repeat(1 << 20)})).is_ok());
}

#[test]
fn it_gets_the_root_and_none_of_the_installers_environment() {
    let site = native();
    let reply = script(&site, r#"echo "$KNARR_ROOT ${CARGO_MANIFEST_DIR-unset} $(umask)" >&2"#).unwrap();
    assert_eq!(reply.log, format!("{} unset 0022\n", site.folder.path().join("root").display()));
}

#[test]
fn secrets_and_terminal_controls_are_kept_out_of_what_people_see() {
    let site = Site::new(json!({"runtime": "Native", "secrets": ["token"]}));
    for body in ["cat >&2; exit 1", "echo 'can\"ary'", "printf 'can\"ary\\033[2J' >&2; exit 1"] {
        let message = fails(script(&site, body), "[secret]");
        assert!(!message.contains("ary") && !message.contains('\x1b'), "{message}");
    }
}

#[test]
fn a_timeout_ends_what_the_module_started() {
    let site = Site::new(json!({"runtime": "Native", "limits": {"timeout_secs": 3}}));
    fails(script(&site, "sleep 120 & echo $! >pid; wait"), "its time limit of 3 s");
    let stat = format!("/proc/{}/stat", fs::read_to_string(site.path("pid")).unwrap().trim());
    let gone = |_| {
        std::thread::sleep(Duration::from_millis(50));
        !fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z"))
    };
    assert!((0..600).any(gone));
}

#[test]
fn something_left_running_does_not_hold_up_the_step() {
    let site = Site::new(json!({"runtime": "Native", "limits": {"timeout_secs": 60}}));
    let reply = script(&site, r#"sleep 120 & echo "{\"data\": $!}""#).unwrap();
    let sleeper = rustix::process::Pid::from_raw(reply.data.as_i64().unwrap() as i32).unwrap();
    assert!(rustix::process::kill_process(sleeper, rustix::process::Signal::KILL).is_ok());
}
