//! `knarr render`.

use knarr::service::Backend;

use crate::support::Project;

fn project() -> Project {
    let project = Project::new();
    let fields = r#"
        apps: {"web": App(exec: "/usr/bin/web", args: ["${{ site }}", "${{ asked }}"], env: {"KEY": "${{ key }}"})},
        values: {"site": Text(default: "north"), "asked": Text(), "key": Secret(default: "hush")},"#;
    project
        .manifest("1.0.0", fields)
        .flow(r#"[Configure(target: "web", params: {"MODE": "quiet"}), InstallApp(spec: "web")]"#);
    project
}

#[test]
fn every_manager_shows_defaults_and_placeholders_but_no_secret() {
    let project = project();
    for manager in Backend::ALL.iter().filter(|&&manager| manager != Backend::WindowsService) {
        let args = ["render", "knarr.ron", "--app", "web", "--service-manager", manager.name()];
        for more in [&[][..], &["--json"]] {
            let outcome = project.knarr(&[&args, more].concat()).exits(0).says("north").says("<asked>").says("quiet");
            assert!(!outcome.stdout.contains("hush"), "{}", outcome.stdout);
        }
    }
    project.knarr(&["render"]).exits(0).says("ExecStart=/usr/bin/web north \"<asked>\"\n").says("User=_web\n");
}

#[test]
fn what_cannot_be_rendered_is_bad_input() {
    let project = project();
    project.knarr(&["render", "--service-manager", "windows"]).exits(2).says("every user can read");
    project.knarr(&["render", "--app", "wep"]).exits(2).says("did you mean `web`");
    project.knarr(&["render", "--service-manager", "runnit"]).exits(2).says("did you mean `runit`");
}
