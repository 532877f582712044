//! `Oci` and `Terraform` machines.

use crate::support::Project;

#[test]
fn a_container_needs_an_image_and_takes_no_seed() {
    let project = Project::new();
    project.manifest("1.0.0", r#"machines: {"box": Oci(image: "base")}"#).flow(
        r##"[BootOS(backend: Oci, os: "box"), Seed(config: "#cloud-config\n"),
        Configure(target: "machine", params: {"data_gib": "1"})]"##,
    );
    let found = project.check().exits(2).says("`base` is not among the manifest's `images`");
    found.says("a container runs no cloud-init").says("no setting `data_gib`");
}

#[test]
fn a_module_must_be_whole_and_have_its_variables_set() {
    let project = Project::web(8080, "");
    let module = "\u{feff}terraform {\r\n  required_providers {\r\n    dns = { source = \"providers.example/it/dns\" }\r\n  }\r\n}\r\n\
        # variable \"comment\" {}\r\nvariable \"zone\" {}\r\nvariable \"size\" { default = 1 }\r\n\
        module \"near\" { source = \"./near\" }\r\n";
    project.write("infra/main.tf", module).write("infra/terraform.tfstate", "{}");
    project.write("infra/near/main.tf.json", r#"{"module": {"far": {"source": "git::https://example.org/far"}}}"#);
    let machine = r#"machines: {"infra": Terraform(module: "infra", variables: {"sise": 2})}, apps: {"#;
    project.edit("knarr.ron", "apps: {", machine);
    project.flow(r#"[BootOS(backend: Terraform, os: "infra"), InstallApp(spec: "web")]"#);
    project
        .check()
        .exits(2)
        .says("terraform.tfstate would travel")
        .says("did you mean `size`?")
        .says("nothing sets the module's variable `zone`")
        .says("the module `far` comes from")
        .says("the provider `providers.example/it/dns` is not in `providers`")
        .says("give its module the output `ssh_host`")
        .says("found 6 mistakes");
    project.write("infra/main.tf", "variable {{\n").check().exits(2).says("main.tf cannot be read").says("line 1");
}
