//! Terraform machines, under the real OpenTofu. `scripts/suites/terraform` gives it a network of its own.

mod support;

use std::path::PathBuf;
use std::time::Duration;

use support::{Project, Site, free_port, get, run_within, wait_until};

const HOME: &str = "var/lib/knarr/products/site/machines/infra";
const SECRET: &str = "canary \"4711\" ${x}";

fn rig(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("KNARR_RIGS").expect("run scripts/suites/terraform")).join(path)
}

fn example() -> Project {
    Project::example("terraform", &format!("'{}'", rig("opentofu/plugins").display()))
}

/// A module that writes its variables into the file `note` of `folder`, and then runs `then` there.
fn notes(then: &str) -> Project {
    let project = example();
    let module = format!(
        r#"terraform {{
          required_providers {{
            local = {{ source = "providers.example/hashicorp/local" }}
          }}
          backend "http" {{}}
        }}
        variable "folder" {{}}
        variable "password" {{}}
        variable "user_data" {{}}
        resource "local_file" "note" {{
          filename = "${{var.folder}}/note"
          content  = "${{var.password}}\n${{var.user_data}}"
        }}
        resource "terraform_data" "then" {{
          provisioner "local-exec" {{
            working_dir = dirname(local_file.note.filename)
            command     = "{then}"
          }}
        }}
        output "note" {{ value = local_file.note.filename }}
        "#
    );
    project.write("infra/main.tf", module);
    project.program(
        "tell",
        "#!/bin/sh\ngrep -o '\"about\":\"[^\"]*' | sed 's/.*\"/{\"summary\": \"told of /; s/$/\"}/'\n",
    );
    project.manifest(
        "1.0.0",
        r#"machines: {"infra": Terraform(module: "infra", providers: "mirror")},
        modules: {"Tell": Native(path: "tell", on: Host)}, values: {"folder": Text(), "password": Secret()}"#,
    );
    project.flow(
        r##"[BootOS(backend: Terraform, os: "infra"), Seed(config: "#cloud-config\ntimezone: UTC\n"),
        Tell(about: "${{ infra.note }}")]"##,
    );
    project
}

fn values(project: &Project) -> [String; 4] {
    ["--set".into(), format!("folder={}", project.path("out").display()), "--set".into(), format!("password={SECRET}")]
}

#[test]
fn state_survives_a_failed_apply_and_only_a_purge_destroys() {
    let (project, site) = (notes("test -e allowed"), Site::new());
    let (installer, note, values) = (project.build(), project.path("out/note"), values(&project));
    let values = values.each_ref().map(String::as_str);
    let plan = site.run(&installer, &[&["plan", "--trust", &project.public_key()], &values[..]].concat()).exits(0);
    plan.says("local_file.note will be created").says("Plan: 2 to add").lacks("canary").lacks("PRIVATE KEY");
    assert!(!note.exists() && !site.root.exists());

    site.install(&installer, &project, &values).exits(1).says("local-exec").says("`uninstall --purge` destroys it");
    assert!(site.read(&format!("{HOME}/terraform.tfstate")).contains("local_file"));
    project.write("out/allowed", "");
    let second = site.install(&installer, &project, &values).exits(0).says("Plan: 1 to add").lacks("canary");
    second.says(&format!("told of {}", note.display()));
    let written = fs_err::read_to_string(&note).unwrap();
    assert!(written.starts_with(SECRET) && written.contains("timezone: UTC") && written.contains("ecdsa_private"));
    assert!(!site.read(&format!("{HOME}/console.log")).contains("canary"));
    site.ctl(&["status"]).exits(0);
    site.install(&installer, &project, &[]).exits(0).lacks("Applying");

    site.install(&installer, &project, &["--set", "password=another"]).exits(0).says("will destroy or replace");
    assert!(fs_err::read_to_string(&note).unwrap().starts_with("another"));
    site.ctl(&["uninstall", "--yes"]).exits(0);
    assert!(note.exists());
    site.run(&installer, &["uninstall", "--purge", "--yes"]).exits(0);
    assert!(!note.exists() && !site.path(HOME).exists());
}

#[test]
fn a_provider_that_a_release_drops_still_destroys_what_it_made() {
    let (project, site) = (notes("true"), Site::new());
    site.install(&project.build(), &project, &values(&project).each_ref().map(String::as_str)).exits(0);
    let variables = ["folder", "password", "user_data"].map(|name| format!("variable \"{name}\" {{}}\n"));
    project.write("infra/main.tf", variables.concat() + "output \"note\" { value = \"none\" }\n");
    project.edit("knarr.ron", r#", providers: "mirror""#, "").edit("knarr.ron", "1.0.0", "2.0.0");
    site.install(&project.build(), &project, &[]).exits(0).says("local_file.note will be destroyed");
    assert!(!project.path("out/note").exists());
}

#[test]
fn a_mirror_for_another_platform_fails_the_check() {
    let project = notes("true");
    project.shell("find mirror -depth -name 'linux_*' -execdir mv {} darwin_arm64 ';'").exits(0);
    project.check().exits(2).says("the provider `providers.example/hashicorp/local` is not there for linux_");
}

#[test]
fn a_carried_program_goes_on_after_a_killed_install() {
    let (project, site) = (notes("touch waiting; until [ -e go ]; do sleep 0.1; done"), Site::new());
    let wrapper = format!("#!/bin/sh\necho \"$1\" >>'{}'\nexec tofu \"$@\"\n", project.path("calls").display());
    project.write("own-tofu", wrapper).edit("knarr.ron", r#""mirror""#, r#""mirror", executable: "own-tofu""#);
    let (installer, values) = (project.build(), values(&project));
    let install = ["install", "--yes", "--trust", &project.public_key()];
    let mut first = site.command(&installer, &install).args(&values).spawn().unwrap();
    wait_until("the apply waits", || project.path("out/waiting").exists());
    first.kill().unwrap();
    first.wait().unwrap();
    project.write("out/go", "");
    wait_until("the apply has ended", || site.processes().is_empty());

    site.install(&installer, &project, &values.each_ref().map(String::as_str)).exits(0).says("No changes");
    assert!(fs_err::read_to_string(project.path("calls")).unwrap().contains("apply"));

    let state = site.path(&format!("{HOME}/terraform.tfstate"));
    fs_err::rename(&state, project.path("state")).unwrap();
    site.install(&installer, &project, &["--set", "password=x1"])
        .exits(4)
        .says("the state of machine infra is missing");
    fs_err::rename(project.path("state"), state).unwrap();
}

#[test]
fn the_app_answers_in_a_vm_that_the_module_starts() {
    let (project, site, port) = (example(), Site::new(), free_port());
    let installer = project.build();
    let slowly = |args: &[&str]| run_within(Duration::from_secs(1200), &mut site.command(&installer, args));
    let image = format!("image={}", rig("guest/disk.qcow2").display());
    let (ssh, web, key) = (format!("ssh_port={}", free_port()), format!("web_port={port}"), project.public_key());
    let install = ["install", "--yes", "--trust", &key, "--set", &image, "--set", &ssh, "--set", &web];
    let page = Some(format!("hello from vm at http://127.0.0.1:{port}/\n"));
    slowly(&install).exits(0).lacks("PRIVATE KEY");
    assert_eq!(get(port, "/"), page);
    slowly(&["status"]).exits(0);

    // The machine stays, without the app, and takes it again.
    slowly(&["uninstall", "--yes"]).exits(0);
    assert_eq!(get(port, "/"), None);
    slowly(&install).exits(0).says("No changes");
    assert_eq!(get(port, "/"), page);

    slowly(&["uninstall", "--purge", "--yes"]).exits(0);
    wait_until("the machine is gone", || std::net::TcpStream::connect(("127.0.0.1", port)).is_err());
}
