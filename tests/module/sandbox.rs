//! What a WASM module can and cannot do.

use std::os::unix::fs::{MetadataExt, symlink};
use std::sync::LazyLock;

use knarr::internal::process::Command;

use super::*;

const OUTSIDE: &str = "it reached outside its grants";

static PROBE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let wasm = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/module/probe.c");
    Command::new("clang")
        .args(["--target=wasm32-wasi", "-Os", "-s", source, "-o"])
        .arg(&wasm)
        .run()
        .expect("these tests need clang for WASI, which `scripts/test fast` installs");
    fs::read(wasm).unwrap()
});

impl Site {
    /// Reads `/in`, which holds `file` and `sub/`, and writes `/out`.
    fn granted() -> Self {
        let site = Self::new(json!({"read": ["/in"], "write": ["/out"], "run": ["sh", "no-such-program"]}));
        site.put("in/file", "given");
        site.put("in/sub/deep", "below");
        site.put("private", "theirs");
        site
    }

    fn probe(&self, op: &str, a: &str, b: &str) -> knarr::Result<Reply> {
        self.run(&PROBE, json!({"op": op, "a": a, "b": b}))
    }

    fn result(&self, op: &str, a: &str, b: &str) -> String {
        self.probe(op, a, b).unwrap().vars["result"].clone()
    }

    /// Every name in and beside the root, with the time of its last change.
    fn state(&self) -> Vec<(PathBuf, i64, i64)> {
        let entries = walkdir::WalkDir::new(self.folder.path()).sort_by_file_name().into_iter().map(Result::unwrap);
        let describe = |entry: walkdir::DirEntry| {
            let meta = entry.path().symlink_metadata().unwrap();
            (entry.into_path(), meta.ctime(), meta.ctime_nsec())
        };
        entries.map(describe).collect()
    }
}

fn command(body: &str) -> Vec<u8> {
    wat::parse_str(format!(
        r#"(module (memory (export "memory") 1) (table 1 funcref) (func (export "_start") {body}))"#
    ))
    .unwrap()
}

/// Every way to change `/in`.
const CHANGES: [(&str, &str, &str); 10] = [
    ("write", "/in/file", "x"),
    ("append", "/in/file", "x"),
    ("create", "/in/new", "x"),
    ("write below", "/in/sub", "new"),
    ("mkdir", "/in/new", ""),
    ("link", "/in/file", "/out/hard"),
    ("symlink", "file", "/in/soft"),
    ("touch", "/in/file", ""),
    ("rename", "/in/file", "/out/file"),
    ("unlink", "/in/sub/deep", ""),
];

#[test]
fn a_write_grant_is_an_ordinary_folder() {
    let mut site = Site::granted();
    assert_eq!(site.result("read", "/in/sub/deep", ""), "below");
    assert_eq!(site.result("list", "/in/sub", ""), "deep");
    site.spec.write.push("/in".to_owned());
    for (op, a, b) in CHANGES {
        knarr::internal::fsx::remove(&site.path("in/new")).unwrap();
        assert_eq!(site.result(op, a, b), "ok", "{op}");
    }
    assert_eq!(site.result("read", "/out/hard", ""), "xx");
    assert_eq!(site.result("create", "/out/hard", "x"), "File exists");
}

#[test]
fn new_files_are_private_when_the_module_knows_a_secret() {
    let mut site = Site::granted();
    site.result("mkdir", "/out/folder", "");
    site.result("write", "/out/plain", "x");
    site.spec.secrets.push("token".to_owned());
    site.result("write", "/out/secret", "x");
    site.result("write", "/out/plain", "again");
    let modes = ["out", "out/folder", "out/plain", "out/secret"].map(|name| site.path(name).metadata().unwrap().mode());
    assert_eq!(modes.map(|mode| mode & 0o777), [0o755, 0o755, 0o644, 0o600]);
}

#[test]
fn a_read_grant_cannot_be_changed() {
    let site = Site::granted();
    site.put("out/mine", "x");
    let before = site.state();
    for (op, a, b) in CHANGES.into_iter().chain([("rename", "/out/mine", "/in/mine"), ("rmdir", "/in/sub", "")]) {
        fails(site.probe(op, a, b), "may be read but not changed");
    }
    assert_ne!(site.result("touch open", "/in/file", ""), "ok");
    assert_eq!(site.state(), before);
}

#[test]
fn a_plan_changes_nothing_and_runs_nothing() {
    let mut site = Site::granted();
    site.spec.write.push("/in".to_owned());
    site.action = Action::Plan;
    let before = site.state();
    for (op, a, b) in CHANGES.into_iter().chain([("write", "/out/new", "x")]) {
        assert_eq!(site.result(op, a, b), "Read-only file system", "{op}");
    }
    assert_eq!(site.result("read", "/in/file", ""), "given");
    assert_eq!(site.result("read", "/out/file", ""), "No such file or directory");
    assert_eq!(site.result("run", "sh|-c|touch ran", ""), "126 0 ");
    assert_eq!(site.state(), before);
}

#[test]
fn leaving_a_grant_fails_the_step() {
    let site = Site::granted();
    site.put("out/mine", "x");
    symlink("../private", site.path("out/relative")).unwrap();
    symlink(site.path("../outside"), site.path("out/absolute")).unwrap();
    symlink("../new", site.path("out/dangling")).unwrap();
    symlink("..", site.path("out/up")).unwrap();
    let before = site.state();
    for path in ["../private", "../../outside", "../new", "relative", "absolute", "dangling", "up/private"] {
        for op in ["read", "write"] {
            fails(site.probe(op, &format!("/out/{path}"), "x"), &format!("{OUTSIDE}: {path:?} in /out"));
        }
    }
    for (op, a, b) in [
        ("list", "/out/..", ""),
        ("mkdir", "/out/up/new", ""),
        ("unlink", "/out/up/private", ""),
        ("rename", "/out/mine", "/out/../new"),
        ("link", "/out/../private", "/out/new"),
        ("symlink", "../private", "/out/new"),
        ("symlink", "/private", "/out/new"),
        ("run", "touch|ran", ""),
    ] {
        fails(site.probe(op, a, b), OUTSIDE);
    }
    assert_ne!(site.result("read", "/private", ""), "theirs");
    assert_eq!(site.result("environment", "", ""), "empty");
    assert_eq!(site.state(), before);
}

#[test]
fn a_grant_stays_under_the_root() {
    let mut site = Site::granted();
    symlink("in", site.path("inward")).unwrap();
    symlink(site.folder.path(), site.path("outward")).unwrap();
    site.spec.write = vec!["/inward/".to_owned()];
    assert_eq!(site.result("read", "/inward/file", ""), "given");
    let before = site.state();
    for (grant, reason) in [("/outward/new", "a symbolic link leads out of the root"), ("/../new", "without `..`")] {
        site.spec.write = vec![grant.to_owned()];
        fails(site.probe("list", "/in", ""), reason);
    }
    assert_eq!(site.state(), before);
}

#[test]
fn a_named_pipe_cannot_block_a_module() {
    let site = Site::granted();
    Command::new("mkfifo").arg(site.path("in/pipe")).run().unwrap();
    assert_eq!(site.result("read", "/in/pipe", ""), "Not supported");
    assert_eq!(site.result("poll", "", ""), "ok");
}

#[test]
fn a_granted_program_gets_its_arguments_and_input() {
    let site = Site::granted();
    let reply = site.probe("run", "sh|-c|cat; printf %s \"$0\"; echo oh >&2; exit 3|a $b c", "input").unwrap();
    assert_eq!((&*reply.vars["result"], &*reply.log), ("3 11 inputa $", "oh\n"));
    assert_eq!(site.result("run", "no-such-program", ""), "127 0 ");
}

#[test]
fn fuel_memory_and_output_are_limited() {
    let site = Site::new(json!({"limits": {"fuel": 2_500_000, "memory_mib": 8}}));
    fails(site.run(&command("(loop br 0)"), json!({})), "it used up its fuel of 2500000");
    fails(site.probe("balloon", "", ""), "its memory limit of 8 MiB");
    fails(site.run(&command("(drop (table.grow (ref.null func) (i32.const 2000000)))"), json!({})), "memory limit");
    fails(site.run(&wat::parse_str(r#"(module (memory 200) (func (export "_start")))"#).unwrap(), json!({})), "memory");
    fails(site.run(&command("call 0"), json!({})), "it crashed: call stack exhausted");
    fails(site.probe("flood", "1", ""), "its output passed the limit");
    assert!(fails(site.probe("flood", "2", ""), "its log passed the limit").len() < 1000);
    fails(site.probe("print", "garbage", ""), "It began \"garbage\"");
    fails(site.probe("fail", "", ""), "status: 1 (grants: no folders, secrets or programs)\nThe end of its log:");
}

#[test]
fn growth_that_pauses_for_fuel_is_counted_once() {
    let site = Site::new(json!({"limits": {"memory_mib": 80}}));
    let grow = command("(if (i32.lt_s (memory.grow (i32.const 1100)) (i32.const 0)) (then unreachable))");
    assert!(site.run(&grow, json!({})).is_ok());
}

#[test]
fn time_is_limited_however_it_is_spent() {
    let site = Site::new(json!({"run": ["sleep"], "limits": {"fuel": u64::MAX, "timeout_secs": 1}}));
    fails(site.run(&command("(loop br 0)"), json!({})), "its time limit of 1 s");
    fails(site.probe("sleep", "3600", ""), "its time limit of 1 s");
    fails(site.probe("run", "sleep|120", ""), "its time limit of 1 s");
}

#[test]
fn validation_wants_a_command_with_known_imports() {
    module::validate_wasm(&PROBE).unwrap();
    module::validate_wasm(&command("(loop br 0)")).unwrap();
    let importing = |import: &str| {
        wat::parse_str(format!(r#"(module (import {import}) (memory (export "memory") 1) (func (export "_start")))"#))
    };
    for (code, reason) in [
        (b"(module)".to_vec(), "not a WASM binary"),
        (PROBE[..PROBE.len() / 2].to_vec(), "not valid WASM"),
        (command("i32.add"), "not valid WASM"),
        (wat::parse_str("(module)").unwrap(), "no `_start`"),
        (importing(r#""env" "system" (func)"#).unwrap(), "system"),
        (importing(r#""wasi_snapshot_preview1" "fd_write" (func)"#).unwrap(), "fd_write"),
    ] {
        let error = module::validate_wasm(&code).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}
