//! The character set that apps and hooks run with.

use knarr::archive::Archive;
use knarr::internal::install::AppPlan;
use knarr::internal::site::DesiredState;
use knarr::layout::Layout;
use knarr::service::Backend;
use serde_json::json;

use crate::support::{Project, Site};

#[test]
fn apps_and_hooks_have_utf_8_unless_their_env_says_otherwise() {
    let (project, site) = (Project::new(), Site::new());
    project.program("app/note", "#!/bin/sh\nlocale charmap >>\"$KNARR_DATA_DIR/seen\"\n");
    project.program("app/serve", "#!/bin/sh\n./note; touch \"$KNARR_DATA_DIR/up\"; exec sleep 600\n");
    let app = r#"bundle: "app", exec: "serve", hooks: (init: ["note"]),
        health: Exec(argv: ["/usr/bin/test", "-e", "${{ data_dir }}/up"])"#;
    project.manifest("1.0.0", &format!(r#"apps: {{"plain": App({app}), "own": App({app}, env: {{"LANG": "C"}})}}"#));
    project.flow(r#"[InstallApp(spec: "plain"), InstallApp(spec: "own")]"#);
    site.install(&project.build(), &project, &[]).exits(0);
    assert_eq!(site.read("var/lib/plain/seen"), "UTF-8\nUTF-8\n");
    assert_eq!(site.read("var/lib/own/seen"), "ANSI_X3.4-1968\nANSI_X3.4-1968\n");
}

#[test]
fn every_manager_sets_it() {
    let project = Project::new();
    project.manifest("1.0.0", r#"apps: {"web": App(exec: "/usr/bin/web")}"#).flow(r#"[InstallApp(spec: "web")]"#);
    for manager in Backend::ALL {
        project.knarr(&["render", "--service-manager", manager.name()]).exits(0).says("LANG").says("C.UTF-8");
    }
}

#[test]
fn an_image_keeps_its_own_locale() {
    let project = Project::new();
    project.manifest("1.0.0", r#"apps: {"web": App(image: "web")}, images: {"web": "image"}"#);
    project.flow(r#"[InstallApp(spec: "web")]"#);
    let locale_given = |variable: &str| {
        project.image_with(&json!({"Cmd": ["/web"], "Env": [variable]}), &[0; 1024]);
        let desired = DesiredState::of(Archive::open(&project.build()).unwrap().into()).unwrap();
        let (spec, layout) = (&desired.product.apps["web"], Layout::new("/"));
        let plan = AppPlan::resolve(spec, &Default::default(), &layout, Backend::Quadlet, &desired.payload).unwrap();
        plan.service.env.get("LANG").cloned()
    };
    assert_eq!(locale_given("LANGUAGE=en").as_deref(), Some("C.UTF-8"));
    assert_eq!(locale_given("LANG=en_US.utf8"), None);
}
