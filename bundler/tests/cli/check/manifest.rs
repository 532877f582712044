//! Mistakes within the manifest.

use super::{finds, project, shell};

const INSTALL: &str = r#"[InstallApp(spec: "a")]"#;

#[test]
fn a_mistake_shows_its_file_line_column_and_remedy() {
    let project = project(r#"apps: {"a": App(exce: "/bin/true")}"#, INSTALL);
    let expected = r#"error: knarr.ron:2:17: App has no field `exce`; did you mean `exec`?
  2 | apps: {"a": App(exce: "/bin/true")}
    |                 ^^^^

error: found 1 mistake
"#;
    assert_eq!(project.check().exits(2).stderr, expected);
}

#[test]
fn all_mistakes_of_form_come_at_once_and_cause_no_others() {
    let fields = r#"
        machine: {},
        machines: {"vm": Xen(disk: "disk")},
        apps: {
            "a": App(exec: 7, ports: [70000, true], args: "-v", env: {"A": "1", "A": "2", "B": "\0"},
                health: Htp(port: 1), files: {"f": "a.in"}, stop: (signl: "INT"), after: ["b"]),
            "b": Ap(exec: "/bin/true"),
        },
        modules: {"Tool": Native(path: "tool", write: ["/etc"], on: Guest)},
        values: {"v": Txt()},"#;
    let flow = r#"[BootOS(backend: Kvm, os: "vm"), InstallApp(spec: "b"), InstallApp(spec: "a"), Tool(x: "${{ v }}")]"#;
    let expected = [
        "machine => did you mean `machines`?",
        "Xen => known: Kvm",
        "7 => a string in double quotes",
        "70000 => up to 65535",
        "true => a whole number",
        "-v => square brackets",
        "A => given twice",
        "\\0 => NUL",
        "Htp => did you mean `Http`?",
        "a.in => Template(\"path\")",
        "signl => did you mean `signal`?",
        "Ap => did you mean `App`?",
        "write => Native has no field",
        "Guest => Machine, Host",
        "Txt => did you mean `Text`?",
    ];
    finds(&project(fields, flow), &expected);
}

#[test]
fn a_manifest_that_cannot_be_read_names_the_cause() {
    let project = project("", INSTALL);
    finds(project.write("knarr.ron", "Installer(name: \"a\"\n  version: \"1\")"), &["v => missing comma"]);
    let header = r#"Installer(name: "a b", version: "1.4.", flow: "flo.ron")"#;
    finds(project.write("knarr.ron", header), &["a b => cannot be a name", "1.4. => 1.4.0", "flo.ron => `flow.ron`?"]);
    finds(project.write("knarr.ron", "Installer"), &["I => `flow`", "I => `name`", "I => `version`"]);
    project.write("knarr.ron", b"\xff\xfeI\0").check().exits(2).says("UTF-8");
    project.knarr(&["check", "app"]).exits(2).says("`knarr init`");
}

#[test]
fn names_must_fit_what_they_become() {
    let fields = r#"
        apps: {
            "knarr": App(exec: "/a"),
            "an-app-whose-name-is-too-long-for-an-account": App(exec: "/a"),
            "a-b": App(exec: "/a"),
            "a.b": App(exec: "/a"),
            "a": App(exec: "/a", user: "-x", env: {"1A": ""}, stop: (signal: "SIGTERM", timeout_secs: 0),
                relax: ["ProtectHom"], ports: [0], health: Http(port: 80, path: "healthz")),
        },
        values: {"a b": Text(), "pin": Secret(default: "1", generate: true)},"#;
    let names = ["knarr", "an-app-whose-name-is-too-long-for-an-account", "a-b", "a.b", "a"];
    let flow = format!("[{}]", names.map(|name| format!("InstallApp(spec: {name:?})")).join(","));
    let expected = [
        "knarr => own state",
        "an-app => up to 32",
        "a.b => the same account",
        "-x => cannot be an account",
        "1A => environment variable",
        "SIGTERM => TERM",
        "0 => 1 or more",
        "ProtectHom => `ProtectHome`?",
        "[0] => from 1 to 65535",
        "healthz => from its `/`",
        "a b => value's name",
        "Secret => not both",
    ];
    finds(&project(fields, &flow), &expected);
}

#[test]
fn programs_must_be_able_to_run_from_a_folder_or_a_tar() {
    let mut foreign = std::fs::read("/bin/true").unwrap();
    foreign[18] = 243;
    for bundle in ["app", "app.tar.gz"] {
        let app = |exec: &str| format!(r#"apps: {{"a": App(bundle: {bundle:?}, {exec})}}"#);
        let project = project("", INSTALL);
        project.write("app/plain", "#!/bin/sh\n").program("app/crlf", "#!/bin/sh\r\n").program("app/foreign", &foreign);
        project.program("app/bom", "\u{feff}#!/bin/sh\n").program("app/bare", "echo\n");
        shell(&project, "install -m 700 tool app/private; ln -s run app/link; tar -czf app.tar.gz -C app .");
        finds(project.manifest("1.0.0", &app(r#"exec: "./link", hooks: (init: ["${{ app_dir }}/run"])"#)), &[]);
        for (fields, expected) in [
            (r#"exec: "runn""#, "runn => has no file"),
            (r#"exec: "run -v""#, "run -v => a string of its own"),
            (r#"exec: "../tool""#, "../tool => has no file"),
            (r#"exec: "plain""#, "plain => chmod"),
            (r#"exec: "private""#, "?private => go+rX"),
            (r#"exec: "foreign""#, "foreign => another architecture"),
            (r#"exec: "run", hooks: (init: ["crlf"])"#, "crlf => CRLF"),
            (r#"exec: "run", hooks: (migrate: ["bom"])"#, "bom => byte order mark"),
            (r#"exec: "run", health: Exec(argv: ["bare"])"#, "bare => `#!`"),
        ] {
            finds(project.manifest("1.0.0", &app(fields)), &[expected]);
        }
    }
    finds(&project(r#"apps: {"a": App(exec: "run")}"#, INSTALL), &["run => add `bundle`"]);
    finds(&project(r#"apps: {"a": App(bundle: "disk", exec: "run")}"#, INSTALL), &["disk => cannot use the bundle"]);
}

#[test]
fn files_stay_in_their_folder_and_templates_are_checked_in_their_own_lines() {
    let fields = r#"
        apps: {"a": App(exec: "/a", files: {
            "../x": Value("pin"),
            "/etc/x": Value("pin"),
            "key": Value("pim"),
            "key/inner": Template("absent"),
            "a.conf": Template("a.in"),
        })},
        values: {"pin": Secret()},"#;
    let project = project(fields, INSTALL);
    project.write("a.in", "${{ pin }} $${{ dta_dir }}\nin ${{ dta_dir }}\n");
    let expected = [
        "../x => within the app's config_dir",
        "/etc/x => within the app's config_dir",
        "pim => did you mean `pin`?",
        "key/inner => is a file",
        "absent => cannot open",
        "${{ dta_dir }} => a.in:2:4",
    ];
    finds(&project, &expected);
}

#[test]
fn modules_must_load_and_have_plain_grants() {
    let fields = r#"
        modules: {
            "Good": Wasm(path: "good.wasm", read: ["/etc"], run: ["ip"], secrets: ["pin"]),
            "Bad": Wasm(path: "tool", write: ["etc"], secrets: ["pim"], limits: (fuel: 0)),
            "Foreign": Native(path: "foreign"),
            "Spare": Native(path: "tool"),
        },
        values: {"pin": Secret()},"#;
    let project = project(fields, "[Good, Bad, Foreign]");
    let good = wat::parse_str(r#"(module (memory (export "memory") 1) (func (export "_start")))"#).unwrap();
    project.write("good.wasm", good).write("foreign", [&b"\x7fELF"[..], &[0; 60]].concat());
    let expected = [
        "tool => knarr.ron:5",
        "etc => absolute path",
        "pim => `pin`?",
        "0 => limit of 0",
        "foreign => another architecture",
        "?Spare => left out",
    ];
    finds(&project, &expected);
}

#[test]
fn key_changes_name_public_keys() {
    let fields = r#"apps: {"a": App(exec: "/a")},
        keys: (introduce: ["key", "key.pub"], retire: ["key.pub", "SHA256:short"])"#;
    let project = project(fields, INSTALL);
    finds(&project, &["key => .pub", "key.pub => both introduced and retired", "SHA256:short => fingerprint"]);
    project.check().lacks(std::fs::read_to_string(project.path("key")).unwrap().lines().nth(2).unwrap());
}

#[test]
fn the_references_example_is_sound() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/manifest.md")).unwrap();
    let blocks: Vec<_> = page.split("```").filter_map(|block| block.strip_prefix("ron\n")).collect();
    let project = project("", blocks[1]);
    project.write("knarr.ron", blocks[0]).write("korp.conf.in", "data ${{ data_dir }}\n");
    shell(
        &project,
        "install -D disk guest/disk.qcow2; install -D tool dist/korp/bin/korp; install -D tool bin/firewall",
    );
    finds(&project, &[]);
    let shown = page.split("```").find_map(|block| block.strip_prefix("text\n")).unwrap();
    project.flow(&blocks[1].replace("spec: \"korp\"", "spec: \"krop\"")).check().exits(2).says(shown);
}
