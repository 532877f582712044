//! An app's `limits`.

use knarr::service::Backend;

use crate::support::{Project, Site};

/// An app that notes its soft and hard limits on open files, as its `init` hook does.
fn project(limits: &str) -> Project {
    let project = Project::new();
    project.program("app/note", "#!/bin/sh\necho $(ulimit -S -n) $(ulimit -H -n) >>\"$KNARR_DATA_DIR/seen\"\n");
    project.program("app/serve", "#!/bin/sh\n./note; touch \"$KNARR_DATA_DIR/up\"; exec sleep 600\n");
    let app = r#"bundle: "app", exec: "serve", hooks: (init: ["note"]),
        health: Exec(argv: ["/usr/bin/test", "-e", "${{ data_dir }}/up"])"#;
    project.manifest("1.0.0", &format!(r#"apps: {{"web": App({app}, limits: ({limits}))}}"#));
    project.flow(r#"[InstallApp(spec: "web")]"#);
    project
}

#[test]
fn a_detached_app_gets_its_open_files_and_the_plan_names_the_limit_that_it_does_not_get() {
    let (project, site) = (project("open_files: 777, memory_mib: 64"), Site::new());
    let installer = project.build();
    site.run(&installer, &["plan", "--trust", &project.public_key()])
        .exits(0)
        .says("detached cannot enforce `memory_mib: 64`, so web runs without that limit")
        .lacks("open_files");
    site.install(&installer, &project, &[]).exits(0);
    assert_eq!(site.read("var/lib/web/seen"), "777 777\n777 777\n");
    site.install(&installer, &project, &[]).exits(0).says("nothing to do");
}

#[test]
fn more_open_files_than_the_host_allows_become_its_hard_limit() {
    let (project, site) = (project("open_files: 4000000000"), Site::new());
    site.install(&project.build(), &project, &[]).exits(0).says("web asks for `open_files: 4000000000`, but");
    let hard = project.shell("ulimit -H -n").stdout;
    assert_eq!(site.read("var/lib/web/seen"), format!("{} {hard}", hard.trim()).repeat(2));
}

#[test]
fn every_manager_sets_each_limit_or_says_that_it_cannot() {
    let project = project("open_files: 777, memory_mib: 64");
    let (no_files, no_memory) = ("cannot enforce `open_files: 777`", "cannot enforce `memory_mib: 64`");
    for manager in Backend::ALL.iter().map(|manager| manager.name()) {
        let (files, memory) = match manager {
            "systemd" | "systemd-user" => ("\nLimitNOFILE=777\n", "\nMemoryMax=64M\n"),
            "oci" | "quadlet" => ("--ulimit=nofile=777:777", "--memory=64m"),
            "kubernetes" => (no_files, "64Mi"),
            "windows" => (no_files, no_memory),
            "detached" => ("\"open_files\": 777", no_memory),
            _ => ("ulimit -n 777 ", no_memory),
        };
        let rendered = project.knarr(&["render", "--service-manager", manager]).exits(0).says(files).says(memory);
        let notes = [files, memory].iter().filter(|text| text.contains("cannot")).count();
        assert_eq!(rendered.text().matches("cannot enforce").count(), notes, "{manager}");
    }
}

#[test]
fn a_limit_that_cannot_work_is_a_mistake() {
    project("open_files: 0, memory_mib: 1").check().exits(2).says("`open_files` out").says("`memory_mib` out");
    project("open_file: 100").check().exits(2).says("open_files");
}
