use std::net::TcpListener;

use knarr::archive::Archive;
use serde_json::Value;

use super::{noise, size};
use crate::support::{Project, STUB, Site, free_port};

#[test]
fn a_probe_has_no_payload_and_installs_nothing() {
    let (project, site) = (Project::web(free_port(), "hello"), Site::new());
    project.write("web/blob", noise(1, 1 << 20));
    project.line("build knarr.ron --probe --key key -o probe.run").exits(0).says("the probe for site 1.0.0");
    let probe = project.path("probe.run");
    assert!(size(&probe) < size(STUB) + 30_000);
    site.run(&probe, &["--yes"]).exits(3);
    let report = site.install(&probe, &project, &[]).exits(0).says("Probe for site 1.0.0: READY").stdout;
    assert!(report.lines().count() <= 6, "{report}");
    assert!(!site.root.exists());

    // It knows the release that it stands for when it meets it.
    site.install(&project.build(), &project, &[]).exits(0);
    let control = site.ctl(&["install", probe.to_str().unwrap(), "--json"]).exits(0);
    let report: Value = serde_json::from_str(control.stdout.lines().last().unwrap()).unwrap();
    assert_eq!([&report["event"], &report["action"], &report["installed"]], ["probe", "nothing", "1.0.0"]);
}

#[test]
fn a_probe_finds_what_the_installer_would() {
    let (taken, project, site) = (TcpListener::bind("127.0.0.1:0").unwrap(), Project::new(), Site::new());
    let app = project.web_app("web", taken.local_addr().unwrap().port(), "hello");
    project.write("web/blob", noise(1, 3 << 20)).program("tool", "#!/bin/sh\necho '{\"summary\": \"asked\"}'\n");
    let fields = r#"modules: {"Tool": Native(path: "tool")}, requires: (commands: ["absent-tool"], os: ["plan9"])"#;
    project.manifest("1.0.0", &format!(r#"apps: {{"web": App({app})}}, {fields}"#));
    let installer = project.flow(r#"[Tool, InstallApp(spec: "web")]"#).build();
    project.line("build knarr.ron --probe --key key -o probe.run").exits(0);
    let probe = project.path("probe.run");
    site.install(&probe, &project, &[]).exits(4).says("NOT READY, 3 problems").says("Problem 3: app web needs port");

    let [real, ahead] = [&installer, &probe].map(|file| {
        let plan = site.run(file, &["plan", "--json", "--trust", &project.public_key()]).exits(4).stdout;
        let plan: Value = serde_json::from_str(plan.lines().next().unwrap()).unwrap();
        ["changes", "warnings", "problems"].map(|list| plan[list].clone())
    });
    assert_eq!(real, ahead);
    assert!(real[0].to_string().contains("asked"), "{real:?}");

    // What preflight holds against the free disk space.
    let outline = Archive::open(&probe).unwrap().pluck("probe.json").unwrap();
    let outline: knarr::internal::install::Outline = serde_json::from_slice(&outline).unwrap();
    assert!(Archive::open(&installer).unwrap().parts().starts_with(&outline.parts));
    assert!(outline.bytes.abs_diff(size(&installer)) < 100_000);
}
