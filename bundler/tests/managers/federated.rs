//! A container manager after `Federate`.

use std::process::Command;

use crate::machine::{self, call, manager};
use crate::registry::Registry;
use crate::support::{Project, get, run};

#[test]
fn a_container_runs_by_the_registrys_digest() {
    let (project, registry) = (Project::new(), Registry::guarded());
    let images = || call(&["podman", "image", "ls", "--quiet"]).exits(0).stdout;
    let before = images();
    machine::write_probe(&project.path("app"), "federated");
    let image = r#"tar -cC app . | podman import -c 'ENTRYPOINT ["/busybox"]' - made
        podman save --format oci-archive -o web.tar made; podman image rm made"#;
    project.shell(image).exits(0);
    let app = r#"App(image: "web", args: ["sh", "probe.sh", "8082"], ports: [8082], health: Http(port: 8082))"#;
    project.manifest("1.0.0", &format!(r#"images: {{"web": "web.tar"}}, apps: {{"web": {app}}}"#));
    project.flow(&format!(r#"[Federate(registry: "{}"), InstallApp(spec: "web")]"#, registry.host()));
    let options = ["install", "--yes", "--trust", &project.public_key(), "--service-manager", manager().name()];
    run(Command::new(project.build()).args(options).args(registry.options())).exits(0);

    let reference = format!("{}/web@sha256:", registry.host());
    drop(registry);
    call(&["site-ctl", "restart"]).exits(0);
    assert_eq!(get(8082, "/").as_deref(), Some("federated"));
    call(&["podman", "inspect", "--type=container", "--format={{.Config.CreateCommand}}", "web"]).says(&reference);
    call(&["site-ctl", "uninstall", "--purge", "--yes"]).exits(0);
    assert_eq!(images(), before);
}
