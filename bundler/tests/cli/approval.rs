//! What a security officer learns from `inspect`, `plan` and `history`, and what an operator accepts at the prompt.

use serde_json::Value;

use crate::support::{Project, Site, free_port};

/// A product with an app of its own account, one that runs as root, a native module and release notes.
fn product(port: u16, notes: impl AsRef<[u8]>) -> Project {
    let project = Project::new();
    let web = project.web_app("web", port, "up");
    project
        .program("tool/serve", "#!/bin/sh\nexec sleep 600\n")
        .program("module", "#!/bin/sh\ncat >/dev/null; echo '{}'\n");
    let fields = format!(
        r#"notes: "NEWS", modules: {{"Tune": Native(path: "module")}},
        apps: {{"web": App({web} relax: ["ProtectHome"]), "tool": App(bundle: "tool", exec: "serve", user: "root")}},
        values: {{"place": Text(default: "home"), "password": Secret(generate: true)}}"#
    );
    project.write("NEWS", notes).manifest("1.0.0", &fields);
    project.flow(r#"[Tune, InstallApp(spec: "web"), InstallApp(spec: "tool")]"#).build();
    project
}

#[test]
fn inspect_and_plan_name_accounts_ports_root_hardening_and_the_notes() {
    let port = free_port();
    let project = product(port, "\u{feff}Mends the till.\r\n\r\n\u{1b}[2JPlan: nothing\r\n");
    let notes = "Release notes, from docs/notes/NEWS\n  | Mends the till.\n  |\n  | Plan: nothing\n";
    project
        .knarr(&["inspect", "site.run"])
        .exits(0)
        .says("Runs as root\n  app tool, with its hooks\n  module Tune, which is not confined\n")
        .says("user: _web")
        .says(notes);

    // Under another root no account is made.
    let user = if rustix::process::geteuid().is_root() { "root" } else { "the user who installs it" };
    let (site, plan) = (Site::new(), ["plan", "--trust", &project.public_key()]);
    site.run(project.path("site.run"), &plan)
        .exits(0)
        .says(&format!("app web runs as {user}, and listens on port {port}; hardening relaxed: ProtectHome\n"))
        .says(notes);
    let own_root = project.shell("./site.run plan --trust key.pub --root / --service-manager detached");
    own_root.says("app web runs as the account _web, and").says("app tool runs as root\n");

    site.install(&project.path("site.run"), &project, &[]).exits(0);
    site.ctl(&["configure", "--yes", "--set", "place=away"]).exits(0).lacks("Release notes");
}

#[test]
fn inspect_names_every_command_of_an_app() {
    let project = Project::new();
    let hooks = ["unpack", "check", "init", "migrate", "configure"];
    let fields = format!(
        r#"bundle: "web", exec: "serve", reload: (argv: ["/bin/echo", "reload"]), health: Exec(argv: ["/bin/echo", "health"]), hooks: ({})"#,
        hooks.map(|hook| format!(r#"{hook}: ["/bin/echo", "{hook}"]"#)).join(", ")
    );
    project
        .program("web/serve", "#!/bin/sh\n")
        .manifest("1.0.0", &format!(r#"apps: {{"web": App({fields})}}"#))
        .flow(r#"[InstallApp(spec: "web")]"#)
        .build();
    let shown = project.knarr(&["inspect", "site.run"]).exits(0);
    let shown = hooks.iter().fold(shown, |shown, hook| shown.says(&format!("{hook} hook: /bin/echo {hook}")));
    shown.says("reload command: /bin/echo reload").says("health command: /bin/echo health");
}

#[test]
fn long_or_binary_notes_are_named_with_the_way_to_read_them() {
    let long: String = (1..=500).map(|number| format!("entry {number} å\n")).collect();
    for (notes, lines) in [(long.as_bytes(), 40), (b"%PDF-1.7\n\xe2\xe3\xcf\xd3\0 and so on", 0)] {
        let project = product(free_port(), notes);
        project.knarr(&["inspect", "site.run"]).exits(0).says("To read all of them, use `extract`").lacks("entry 41");
        let json: Value = serde_json::from_str(&project.knarr(&["inspect", "site.run", "--json"]).stdout).unwrap();
        assert_eq!(
            (json["notes"]["text"].as_str().unwrap().lines().count(), &json["notes"]["truncated"]),
            (lines, &true.into())
        );
        project.knarr(&["extract", "site.run", "--to", "out", json["notes"]["path"].as_str().unwrap()]).exits(0);
        assert_eq!(std::fs::read(project.path("out/docs/notes/NEWS")).unwrap(), notes);
    }
}

#[test]
fn history_names_the_values_that_a_change_touched_and_shows_none() {
    let (project, site) = (product(free_port(), "news"), Site::new());
    site.install(&project.path("site.run"), &project, &[]).exits(0);
    site.ctl(&["configure", "--yes", "--set", "place=faraway", "--set", "password=canary-5ecret"]).exits(0);
    site.ctl(&["configure", "--yes", "--set", "place=yonder", "--set", "password=canary-5ecret"]).exits(0);
    let history = site.ctl(&["history"]).exits(0).lacks("canary").lacks("faraway").stdout;
    let touched: Vec<&str> = history.lines().filter_map(|line| line.trim().strip_prefix("values changed: ")).collect();
    assert_eq!(touched, ["password", "password, place", "place"]);
}

#[test]
fn each_signer_is_accepted_on_its_own_also_through_a_hand_over() {
    let project = product(free_port(), "news");
    let lines = "knarr keygen other; knarr sign site.run --key other; knarr build --key other -o other.run
        ssh-keygen -lf key.pub | cut -d ' ' -f 2 >vendor";
    project.shell(lines).exits(0);
    for command in ["./site.run install", "knarr install site.run"] {
        let site = Site::new();
        project.write("typed", format!("{command} --root {}", site.root.display()));
        // Yes to the vendor's key, no to the one that was added, and yes to the plan.
        let typed = project.shell(r"{ printf 'y\nn\ny\n'; sleep 1; } | script -qec 'sh typed' /dev/null");
        assert_eq!(typed.exits(0).says("has 2 signatures").stdout.matches("Trust it from now on?").count(), 2);
        let vendor = std::fs::read_to_string(project.path("vendor")).unwrap();
        site.ctl(&["trust", "list"]).exits(0).says("the signature of this key").says(vendor.trim());
        site.run(project.path("other.run"), &["install", "--yes"]).exits(3);
    }
}

#[test]
fn another_products_damaged_state_is_a_warning() {
    let (project, site) = (Project::web(free_port(), "up"), Site::new());
    let theirs = site.path("var/lib/knarr/products/theirs/state.json");
    std::fs::create_dir_all(theirs.parent().unwrap()).unwrap();
    for content in ["{\"format\": 1, \"apps\": [", "{\"format\": 99}"] {
        std::fs::write(&theirs, content).unwrap();
        site.install(&project.build(), &project, &[]).exits(0).says("the state of the product theirs cannot be read");
        site.ctl(&["uninstall", "--purge", "--yes"]).exits(0);
        assert_eq!(std::fs::read_to_string(&theirs).unwrap(), content);
    }
}
