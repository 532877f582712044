//! `install --here`: this host in a machine's place.

use crate::support::{Project, Site, free_port, get};

fn project(port: u16, machine: &str, seed: &str) -> Project {
    let project = Project::new();
    let app = project.web_app("web", port, "here");
    project.write("disk.raw", [&[0; 510][..], &[0x55, 0xaa]].concat());
    project.manifest(
        "1.0.0",
        &format!(r#"machines: {{"vm": Kvm(disk: "disk.raw", {machine})}}, apps: {{"web": App({app})}}"#),
    );
    project.flow(&format!(r#"[BootOS(backend: Kvm, os: "vm"), Seed(config: {seed:?}), InstallApp(spec: "web")]"#));
    project
}

#[test]
fn the_apps_run_on_this_host_and_the_choice_is_remembered() {
    let (port, site) = (free_port(), Site::new());
    let project = project(port, "memory_mib: 256", "#cloud-config\ntimezone: UTC\n");
    site.install(&project.build(), &project, &["--here", "vm"])
        .exits(0)
        .says("machine vm: this host takes its place, and nothing is booted; skipped: its Seed");
    assert_eq!(get(port, "/").as_deref(), Some("here"));

    project.edit("knarr.ron", "1.0.0", "2.0.0").write("web/www/index.html", "still here");
    site.install(&project.build(), &project, &[]).exits(0);
    assert_eq!(get(port, "/").as_deref(), Some("still here"));
    site.ctl(&["rollback", "--yes"]).exits(0);
    site.ctl(&["status"]).exits(0).says("app web: healthy");
    assert_eq!(get(port, "/").as_deref(), Some("here"));
}

#[test]
fn a_host_that_cannot_stand_in_is_refused_before_any_change() {
    let site = Site::new();
    let project = project(free_port(), "memory_mib: 16000000", "#cloud-config\npackages: [no-such-package]\n");
    let installer = project.build();
    site.install(&installer, &project, &["--here", "vm"])
        .exits(4)
        .says("machine vm has 16000000 MiB of memory")
        .says("install no-such-package");
    site.install(&installer, &project, &["--here", "mv"]).exits(2).says("mv");
    assert!(!site.path("opt").exists());
}
