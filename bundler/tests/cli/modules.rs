//! Bundled modules, from the author's folder to the site's uninstall. The sandbox's own rules are in `tests/module`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{Project, Site, doc_blocks, wait_until};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/modules");

/// Appends each request to `calls` in the project, and fails to apply a step that says `fail: true`.
const RECORDER: &str = r#"#!/bin/sh
request=$(tee -a 'CALLS')
case $request in *'"apply"'*'"fail":true'*) echo 'out of rope' >&2; exit 1 ;; esac
id=$(printf %s "$request" | sed -n 's/.*"step":{"id":"\([^"]*\)".*/\1/p')
echo "{\"summary\": \"noted $id\", \"vars\": {\"last\": \"$id\"}, \"data\": {\"of\": \"$id\"}}"
"#;

fn recording(fields: &str) -> Project {
    let project = Project::new();
    project.write("note", RECORDER.replace("CALLS", project.path("calls").to_str().unwrap()));
    project.manifest("1.0.0", fields);
    project
}

/// The requests since the last look, without the plans.
fn calls(project: &Project) -> Vec<Value> {
    let text = fs::read_to_string(project.path("calls")).unwrap_or_default();
    project.write("calls", "");
    let requests = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    requests.filter(|request| request["action"] != "plan").collect()
}

/// The same, as `apply a, undo a`. Each `undo` must have got its own `data` back.
fn story(project: &Project) -> String {
    let tell = |call: Value| {
        assert!(call["action"] != "undo" || call["data"]["of"] == call["step"]["id"], "{call}");
        format!("{} {}", call["action"].as_str().unwrap(), call["step"]["id"].as_str().unwrap())
    };
    calls(project).into_iter().map(tell).collect::<Vec<_>>().join(", ")
}

const NOTE: &str = r#"modules: {"Note": Native(path: "note")}"#;

fn example(name: &str) -> Project {
    let project = Project::new();
    project.shell(&format!("'{EXAMPLES}/build' . {name}")).exits(0);
    project
}

fn wasm(project: &Project, name: &str, text: &str) {
    project.write(name, wat::parse_str(text).unwrap());
}

#[test]
fn a_step_reaches_its_module_with_fields_vars_and_only_its_own_secrets() {
    let project = recording(
        r#"modules: {"Note": Native(path: "note", secrets: ["mine"]), "Configure": Native(path: "note")},
        values: {"site": Text(default: "main"), "mine": Secret(), "theirs": Secret()}"#,
    );
    project.flow(
        r#"[Note(id: "a", nodes: [1, -2.5, true, (role: Worker, tags: {"at": "${{ site }}"})]),
            Configure(id: "after ${{ last }}")]"#,
    );
    let site = Site::new();
    let secrets = ["--set", "mine=canary-1", "--set", "theirs=canary-2"];
    site.install(&project.build(), &project, &secrets).exits(0).says("noted after a").lacks("canary");
    let calls = calls(&project);
    let nodes = json!([1, -2.5, true, {"role": "Worker", "tags": {"at": "main"}}]);
    assert_eq!(calls[0]["step"], json!({"id": "a", "nodes": nodes}));
    assert_eq!(calls[0]["vars"], json!({"site": "main", "mine": "canary-1"}));
    assert_eq!((&calls[1]["kind"], &calls[1]["vars"]), (&json!("Configure"), &json!({"site": "main", "last": "a"})));
}

#[test]
fn a_failure_a_rollback_and_an_uninstall_undo_in_reverse_with_the_installer_gone() {
    let (project, site) = (recording(NOTE), Site::new());
    let install = |version, flow| {
        let outcome = site.install(&project.manifest(version, NOTE).flow(flow).build(), &project, &[]);
        fs::remove_file(project.path("site.run")).unwrap();
        outcome
    };
    let failed = install("1.0.0", r#"[Note(id: "a"), Note(id: "b"), Note(id: "c", fail: true)]"#);
    failed.exits(1).says("module Note failed in apply").says("out of rope");
    assert_eq!(story(&project), "apply a, apply b, apply c, undo b, undo a");

    install("1.0.0", r#"[Note(id: "a"), Note(id: "b")]"#).exits(0);
    install("1.1.0", r#"[Note(id: "c"), Note(id: "d")]"#).exits(0);
    assert_eq!(story(&project), "apply a, apply b, apply c, apply d");
    site.ctl(&["rollback", "--yes"]).exits(0);
    assert_eq!(story(&project), "undo d, undo c, apply a, apply b");
    site.ctl(&["uninstall", "--yes"]).exits(0);
    assert_eq!(story(&project), "undo b, undo a");
}

#[test]
fn a_killed_installer_takes_its_module_along_and_the_next_run_finishes() {
    let (project, site) = (Project::new(), Site::new());
    let stall =
        "#!/bin/sh\ngrep -q '\"apply\"' || exit 0\n[ -e stalled ] && exec touch finished\n: >stalled; exec sleep 120\n";
    project.write("stall", stall).manifest("1.0.0", r#"modules: {"Stall": Native(path: "stall")}"#).flow("[Stall]");
    let installer = project.build();
    let mut first = site.command(&installer, &["install", "--yes", "--trust", &project.public_key()]);
    let mut first = first.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null()).spawn().unwrap();
    wait_until("the module runs", || site.path("stalled").exists());
    first.kill().unwrap();
    first.wait().unwrap();
    wait_until("the module is gone", || site.processes().is_empty());
    site.install(&installer, &project, &[]).exits(0);
    assert!(site.path("finished").exists());
}

#[test]
fn plan_and_inspect_show_the_grants_of_the_modules_in_use() {
    let project = recording(
        r#"values: {"pin": Secret(generate: true)}, modules: {
            "Boxed": Wasm(path: "idle.wasm", read: ["/etc/site"], write: ["/srv"], secrets: ["pin"], run: ["logger"]),
            "Note": Native(path: "note"),
            "Spare": Native(path: "note"),
        }"#,
    );
    wasm(&project, "idle.wasm", r#"(module (func (export "_start")))"#);
    let (installer, site) = (project.flow(r#"[Boxed, Note(id: "a")]"#).build(), Site::new());
    for command in [&["plan"][..], &["plan", "--json"], &["inspect"], &["inspect", "--json"]] {
        let shown = site.run(&installer, &[command, &["--trust", &project.public_key()]].concat()).exits(0);
        let grants = ["/etc/site", "/srv", "pin", "logger", "not confined"];
        grants.into_iter().fold(shown, |shown, grant| shown.says(grant)).lacks("Spare");
    }
    assert!(!site.root.exists() && calls(&project).is_empty());
}

#[test]
fn check_refuses_a_module_that_could_not_run_and_a_misspelt_step() {
    let project = recording(
        r#"modules: {"Note": Native(path: "note"), "Arm": Native(path: "arm"), "Torn": Wasm(path: "torn.wasm"),
            "Needy": Wasm(path: "needy.wasm")}"#,
    );
    let mut program = fs::read(crate::support::STUB).unwrap();
    program[18] = if cfg!(target_arch = "aarch64") { 62 } else { 183 };
    project.write("arm", program).write("torn.wasm", b"\0asm\x01\0\0\0\x01\x7f").flow("[Arm, Torn, Needy, Noet]");
    let needy = r#"(module (import "env" "connect" (func)) (memory (export "memory") 1) (func (export "_start")))"#;
    wasm(&project, "needy.wasm", needy);
    project.check().exits(2).says("aarch64").says("not valid WASM").says("connect").says("did you mean `Note`?");
}

#[test]
fn a_module_past_its_limits_fails_its_step_by_name() {
    let project = Project::new();
    project.manifest("1.0.0", r#"modules: {"Wild": Wasm(path: "wild.wasm", limits: (fuel: 100000, memory_mib: 1))}"#);
    let site = Site::new();
    for (body, reason) in [("(loop br 0)", "limits.fuel"), ("(drop (memory.grow (i32.const 99)))", "limits.memory_mib")]
    {
        wasm(&project, "wild.wasm", &format!(r#"(module (memory 1) (func (export "_start") {body}))"#));
        site.install(&project.flow("[Wild]").build(), &project, &[]).exits(4).says("module Wild failed").says(reason);
    }
    assert!(!site.root.exists());
}

#[test]
fn the_banner_example_writes_its_text_under_any_umask_and_takes_it_back() {
    let project = example("banner.wasm");
    project.manifest("1.0.0", r#"modules: {"Banner": Wasm(path: "banner.wasm", write: ["/etc/motd.d"])}"#);
    project.flow(r#"[Banner(more: {"text": "]}\""}, text: "Å \"%s\"\\\n\u{1b}[1m"), Banner(name: "b", text: "${{ banner_path }}")]"#);
    project.build();
    for umask in ["077", "000"] {
        let site = Site::new();
        project
            .shell(&format!("umask {umask}; ./site.run --yes --trust key.pub --root '{}'", site.root.display()))
            .exits(0);
        assert_eq!(site.read("etc/motd.d/knarr-banner"), "Å \"%s\"\\\n\x1b[1m\n");
        assert_eq!(site.read("etc/motd.d/knarr-b"), "/etc/motd.d/knarr-banner\n");
        let mode = |name| site.path(name).metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!((mode("etc/motd.d"), mode("etc/motd.d/knarr-b")), (0o755, 0o644));
        fs::write(site.path("etc/motd.d/theirs"), "").unwrap();
        site.ctl(&["uninstall", "--yes"]).exits(0);
        assert_eq!(knarr::internal::fsx::entries(&site.path("etc/motd.d")).unwrap(), [site.path("etc/motd.d/theirs")]);
    }
}

#[test]
fn the_hosts_example_leaves_other_lines_alone() {
    let (project, site) = (example("hosts"), Site::new());
    project.manifest("1.0.0", r#"modules: {"Hosts": Native(path: "hosts")}"#);
    project.flow(r#"[Hosts(names: {"registry.site": "10.0.0.5"}), Hosts(names: {"db": "fd00::6"})]"#);
    knarr::internal::fsx::write(&site.path("etc/hosts"), 0o644, "127.0.0.1 localhost\n").unwrap();
    site.install(&project.build(), &project, &[]).exits(0);
    assert_eq!(site.read("etc/hosts"), "127.0.0.1 localhost\n10.0.0.5 registry.site # knarr\nfd00::6 db # knarr\n");
    site.ctl(&["uninstall", "--yes"]).exits(0);
    assert_eq!(site.read("etc/hosts"), "127.0.0.1 localhost\n");
}

#[test]
fn a_native_module_runs_where_temp_folders_are_noexec() {
    let project = recording(NOTE);
    project.flow(r#"[Note(id: "a")]"#).build();
    let site = Site::new();
    // The site and `knarr` get mounts of their own, which stay executable.
    let lines = format!(
        r#"for folder in '{root}' "$(dirname "$(command -v knarr)")"; do mkdir -p "$folder"; mount --bind "$folder" "$folder"; done
        for folder in /tmp /var/tmp /dev/shm "$PWD"; do
            mount --rbind "$folder" "$folder"; mount -o remount,bind,noexec "$folder"
        done
        cd "$PWD"; if ./site.run --help; then exit 9; fi
        TMPDIR=$PWD knarr install site.run --yes --trust key.pub --root '{root}'"#,
        root = site.root.display()
    );
    project.write("lines", lines).shell("unshare -rm sh -e lines").exits(0);
    assert_eq!(story(&project), "apply a");
}

#[test]
fn the_tutorial_leads_to_a_running_step() {
    let project = Project::new();
    let (c, ron) = (doc_blocks("modules.md", "c"), doc_blocks("modules.md", "ron"));
    project.write("greet.c", &c[0]).write("knarr.ron", &ron[0]).flow(&ron[1]);
    fs::copy(format!("{EXAMPLES}/knarr.h"), project.path("knarr.h")).unwrap();
    let lines = &doc_blocks("modules.md", "sh")[..4].concat();
    project.shell(lines).exits(0).says("Hello, harbour");
    project.write("greet.c", c[0].replace("Hello", "Ahoy")).shell(lines).exits(0).says("Ahoy, harbour");
}

#[test]
fn a_dry_run_prints_each_outcome_and_applies_nothing() {
    let project = recording(NOTE);
    project.flow(r#"[Note(id: "a"), Note(id: "after ${{ last }}")]"#);
    project.shell("rm key key.pub; knarr run flow.ron --root root --dry-run").exits(0).says("noted after a");
    assert!(calls(&project).is_empty() && !project.path("root").exists());
    project.shell("knarr run flow.ron --root root --yes").exits(0);
    assert_eq!(story(&project), "apply a, apply after a");
}

#[test]
fn with_no_manifest_a_run_names_what_each_step_lacks() {
    let project = Project::new();
    project.flow(
        r#"[BootOS(backend: Kvm, os: "debian-12"), Configure(target: "web", params: {}), InstallApp(spec: "web")]"#,
    );
    for flag in ["--dry-run", "--yes"] {
        project
            .knarr(&["run", "flow.ron", "--root", "root", flag])
            .exits(0)
            .says("needs")
            .says("debian-12")
            .says("web");
    }
}
