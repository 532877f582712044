//! `knarr rehearse` with the engine under test.

use crate::shop::engine;
use crate::support::Project;

#[test]
fn a_lookup_from_a_container_and_an_image_that_was_not_carried_are_caught() {
    let project = Project::new();
    let services = r#"
name: lone
services:
  web:
    image: example.test/web:1
    init: true
    command: [sh, -c, 'busybox nslookup -type=a names.example.test; wget -q http://plugins.example.test:81/; httpd -f']
    healthcheck: {test: [CMD, busybox, nc, 127.0.0.1, "80", -e, "true"], interval: 1s, retries: 30}
"#;
    project.write("compose.yaml", services).flow(r#"[InstallApp(spec: "lone")]"#).runnable("web", "1");
    // An image that this machine's engine has is not on the site.
    let program = std::env::var("KNARR_MANAGER").unwrap();
    project.shell(&format!("tar -c compose.yaml | {program} import - tools.example.test/tool:1")).exits(0);
    let app =
        format!(r#"Compose(hooks: (init: ["/bin/sh", "-c", "{program} create tools.example.test/tool:1 x; true"]))"#);
    project.manifest("1.0.0", &format!(r#"apps: {{"lone": {app}}}, images: {{"example.test/web:1": "web"}}"#)).build();

    let socket = if program == "podman" { "/run/podman/podman.sock" } else { "/run/docker.sock" };
    let failed = project
        .knarr(&["rehearse", "site.run", &format!("--set=lone.engine={socket}")])
        .exits(1)
        .says("uninstall       passed");
    println!("{}", failed.text());
    let failed = failed.says("container web of app lone (wget) tried to reach plugins.example.test:81");
    let failed = failed.says(") looked up names.example.test").lacks("could not place");
    failed.says("tried to reach tools.example.test:443, as it does to pull an image that was not carried");
    assert!(!engine(&["ps", "--all"]).exits(0).stdout.contains("lone"));
    engine(&["rmi", "tools.example.test/tool:1"]).exits(0);
}
