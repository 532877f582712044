//! `knarr init`.

use std::fs;

use crate::support::{Project, Site};

#[test]
fn the_project_builds_and_installs_as_it_is() {
    let (project, site) = (Project::new(), Site::new());
    project.knarr(&["init", "shop"]).exits(0);
    project.knarr(&["build", "shop/knarr.ron", "--key", "key", "-o", "shop.run"]).exits(0).lacks("warning");
    site.install(&project.path("shop.run"), &project, &[]).exits(0);
    assert_eq!(site.read("var/lib/shop/greeting"), "Hello from Knarr\n");
    site.run(project.path("shop.run"), &["uninstall", "--purge", "--yes"]).exits(0);
    assert_eq!(site.processes(), [""; 0]);
}

#[test]
fn the_commented_lines_can_be_switched_on() {
    let project = Project::new();
    project.knarr(&["init", "My Shop (2)"]).exits(0).says("-o my-shop-2.run");
    project.knarr(&["check", "My Shop (2)"]).exits(0).says("my-shop-2 0.1.0").lacks("warning");
    for (file, starts) in [("knarr.ron", ["machines:", "\"password\""]), ("flow.ron", ["BootOS(", "Seed("])] {
        let file = format!("My Shop (2)/{file}");
        let text = fs::read_to_string(project.path(&file)).unwrap();
        project.write(&file, starts.iter().fold(text, |text, start| text.replace(&format!("// {start}"), start)));
    }
    project.write("My Shop (2)/debian.qcow2", [0; 512]);
    project.knarr(&["check", "My Shop (2)"]).exits(0).says("debian.qcow2").lacks("left out");
}

#[test]
fn a_server_in_the_folder_is_pointed_out() {
    let project = Project::new();
    project
        .program("shop/dist/bin/shop", "#!/bin/sh\n")
        .program("shop/start", "#!/bin/sh\n")
        .program("shop/.git/x", "");
    let fields = r#"bundle: "dist", exec: "bin/shop","#;
    project.knarr(&["init", "shop"]).exits(0).says(fields).says(r#"bundle: ".", exec: "start","#).lacks(".git");
    assert!(fs::read_to_string(project.path("shop/knarr.ron")).unwrap().contains(fields));
    project.knarr(&["check", "shop"]).exits(0);
}

#[test]
fn the_key_and_the_installer_stay_out_of_a_folder_that_may_become_the_bundle() {
    let project = Project::new();
    project.write("shop/server.py", "");
    let said = project.shell("cd shop; knarr init").exits(0).says("in this folder.").says("name its interpreter");
    said.says("--key ../release.key -o ../shop.run");
    project.edit("shop/knarr.ron", r#"bundle: "hello""#, r#"bundle: ".""#);
    project.edit("shop/knarr.ron", r#"exec: "run""#, r#"exec: "python3""#);
    project.knarr(&["check", "shop"]).exits(2).says("a program of the machine takes its absolute path");
}

#[test]
fn nothing_is_overwritten() {
    for name in ["knarr.ron", "flow.ron", "hello"] {
        let project = Project::new();
        project.write(&format!("shop/{name}"), "mine").knarr(&["init", "shop"]).exits(2).says("nothing was written");
        assert_eq!(knarr::internal::fsx::entries(&project.path("shop")).unwrap().len(), 1);
        assert_eq!(fs::read(project.path("shop").join(name)).unwrap(), b"mine");
    }
}
