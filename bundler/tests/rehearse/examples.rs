//! Each example that needs no outside server passes.

use crate::product::prepared;
use crate::support::Project;

fn passes(project: &Project, more: &[&str]) {
    project.build();
    project.rehearse(&[&["site.run"], more].concat()).exits(0);
}

/// Its `prepare` fills a folder that it is given.
fn gathered(name: &str) -> Project {
    let project = Project::new();
    project.shell(&format!("'{}/../examples/{name}/prepare' .", env!("CARGO_MANIFEST_DIR"))).exits(0);
    project
}

#[test]
fn the_project_of_init() {
    let project = Project::new();
    project.knarr(&["init", "."]).exits(0);
    passes(&project, &[]);
}

#[test]
fn containers() {
    passes(&Project::example("containers", ""), &[]);
}

#[test]
fn demo() {
    passes(&gathered("demo"), &["--check=curl -f localhost:8080"]);
}

#[test]
fn monitoring() {
    let project = gathered("monitoring");
    passes(&project, &["--on", &prepared("server/disk.qcow2")]);
}

#[test]
fn webshop() {
    let project = gathered("webshop");
    project.shell("openssl req -x509 -newkey ed25519 -nodes -subj /CN=shop -keyout tls.key -out tls.crt").exits(0);
    let order = "--exercise=curl -fk --data-binary oars https://localhost:8443/orders";
    let check = "--check=curl -fk https://localhost:8443/orders | grep oars";
    passes(&project, &["--set-file=tls_cert=tls.crt", "--set-file=tls_key=tls.key", order, check]);
}
