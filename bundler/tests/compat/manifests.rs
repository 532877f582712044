//! `product.json`, which an old `NAME-ctl plan FILE` reads itself.
//!
//! A manifest with only release 1's features must give the very file that release 1 gave.

use crate::build::Build::{self, New, Old};
use crate::product::Product;
use crate::support::Project;
use crate::support::image::ARCH;

/// The `product.json` that a build makes of a project, as release 1 extracts it.
#[track_caller]
fn product_json(build: Build, project: &Project) -> String {
    let (file, folder) = (build.installer(project, "site"), format!("extracted-{build:?}"));
    Old.run(project, &["extract", &file, "--to", &folder, "product.json"]).exits(0);
    fs_err::read_to_string(project.path(&folder).join("product.json")).unwrap()
}

/// `feature` is a text of the file that shows that the project has what it is meant to cover.
#[track_caller]
fn assert_keeps_its_form(project: &Project, feature: &str) {
    let old = product_json(Old, project);
    assert!(old.contains(feature), "{feature:?} is not in {old}");
    assert_eq!(product_json(New, project), old);
}

#[test]
fn an_app_with_the_defaults_keeps_its_form() {
    assert_keeps_its_form(Project::new().program("web/serve", "#!/bin/sh\n").with_bundle("web"), "serve");
}

#[test]
fn apps_hooks_values_and_requirements_keep_their_form() {
    let installer_fields = r#"keys: (introduce: ["next.pub"], retire: ["key.pub"]),
        requires: (os: ["debian-12"], memory_mib: 64, disk_mib: 10, commands: ["sh"]),"#;
    let app_fields = r#"env: {"PASSWORD": "${{ password }}", "COUNT": 3}, user: "till",
        stop: (signal: "INT", timeout_secs: 5), relax: ["ProtectHome"],"#;
    let (installer_fields, app_fields) = (installer_fields.to_owned(), app_fields.to_owned());
    let product = Product { installer_fields, app_fields, ..Product::on_host("shop") };
    Old.run(&product.project, &["keygen", "next"]).exits(0);
    assert_keeps_its_form(product.write("1.0.0"), "ProtectHome");
}

#[test]
fn a_virtual_machine_packages_and_documents_keep_their_form() {
    assert_keeps_its_form(&Project::with_every_kind_of_part(), "cmdline");
}

#[test]
fn the_hosts_list_of_packages_stays_on_the_build_side() {
    let project = Project::with_every_kind_of_part();
    let old = product_json(Old, &project);
    project.write("status", "Package: libc\nStatus: install ok installed\nVersion: 1\nArchitecture: all\n");
    project
        .shell(r#"sed -i 's/flow: "flow.ron",/& installed: "status",/' knarr.ron; grep -q installed knarr.ron"#)
        .exits(0);
    assert_eq!(product_json(New, &project), old);
}

#[test]
fn a_container_keeps_its_form() {
    let project = Project::new();
    project.write("files/note", "note").shell("tar -cf layer.tar files").exits(0);
    project.image(&[ARCH], &fs_err::read(project.path("layer.tar")).unwrap());
    let fields = r#"images: {"base": "image"}, machines: {"box": Oci(image: "base", address: "10.89.200.10/24")}"#;
    project.manifest("1.0.0", fields).flow(r#"[BootOS(backend: Oci, os: "box")]"#);
    assert_keeps_its_form(&project, "Oci");
}

#[test]
fn a_server_keeps_its_form() {
    let project = Project::new();
    project
        .write("files/loader", "boots")
        .shell("xorriso -as mkisofs -o os.iso -b loader -no-emul-boot files")
        .exits(0);
    project.manifest("1.0.0", r#"machines: {"rack": Redfish(iso: "os.iso", address: "192.0.2.10/24")}"#);
    assert_keeps_its_form(project.flow(r#"[BootOS(backend: Redfish, os: "rack")]"#), "Redfish");
}

#[test]
fn a_terraform_machine_keeps_its_form() {
    let project = Project::new();
    project.write("infra/main.tf", "variable \"size\" {}\n");
    project.manifest("1.0.0", r#"machines: {"infra": Terraform(module: "infra", variables: {"size": 2})}"#);
    assert_keeps_its_form(project.flow(r#"[BootOS(backend: Terraform, os: "infra")]"#), "Terraform");
}

#[test]
fn a_wasm_module_keeps_its_form() {
    let project = Project::new();
    let code = wat::parse_str(r#"(module (memory (export "memory") 1) (func (export "_start")))"#).unwrap();
    let module = r#"Wasm(path: "idle.wasm", read: ["/etc"], write: ["/srv"], run: ["true"], limits: (fuel: 1000))"#;
    project.write("idle.wasm", code).manifest("1.0.0", &format!(r#"modules: {{"Idle": {module}}}"#));
    assert_keeps_its_form(project.flow("[Idle()]"), "/srv");
}

#[test]
fn an_app_with_an_image_keeps_its_form() {
    assert_keeps_its_form(&Project::example("federate", ""), "index.html");
}

/// `strip` is applied by the build, so the site sees nothing of it.
#[test]
fn a_stripped_archive_gives_the_form_of_its_folder() {
    let project = Project::new();
    project.program("web/serve", "#!/bin/sh\n").bash("tar -cJf web.tar.xz web");
    let old = product_json(Old, project.with_bundle("web"));
    project.manifest("1.0.0", r#"apps: {"web": App(bundle: "web.tar.xz", strip: 1, exec: "serve")}"#);
    assert_eq!(product_json(New, &project), old);
}
