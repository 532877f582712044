//! Knarr as a library: an app and its bundle, a module registered over the default, and a four-step flow.
//!
//! `boot` is off, so nothing starts: the app's tree is built in a temporary folder, and the trace says what a real
//! run would do. Run it with `cargo run --example embed`.

use std::os::unix::fs::PermissionsExt;

use knarr::orchestration::modules::InstallAppModule;
use knarr::orchestration::{Flow, Registry, RunContext, run_flow};
use knarr::product::ComponentSpec;

const FLOW: &str = r##"Flow(steps: [
    BootOS(backend: Kvm, os: "debian-12"),
    Seed(config: "#cloud-config\nhostname: korp\n"),
    Configure(target: "korp", params: {"KORP_SITE": "north"}),
    InstallApp(spec: "korp"),
])"##;

fn main() -> knarr::Result<()> {
    let scratch = tempfile::tempdir()?;
    let (bundle, root) = (scratch.path().join("bundle"), scratch.path().join("root"));
    std::fs::create_dir(&bundle)?;
    std::fs::write(bundle.join("korp"), "#!/bin/sh\necho \"korp at $KORP_SITE\"\nexec sleep infinity\n")?;
    std::fs::set_permissions(bundle.join("korp"), std::fs::Permissions::from_mode(0o755))?;

    let spec = ComponentSpec::new("korp", "korp", "_korp").with_arg("serve").with_port(9000);
    let registry =
        Registry::native_default().register(InstallAppModule::default().with_spec(spec).with_bundle("korp", &bundle));
    let mut context = RunContext { work_dir: Some(root.clone()), ..Default::default() };
    run_flow(&Flow::from_ron(FLOW)?, &registry, &mut context)?;

    let kinds: Vec<&str> = context.trace.iter().map(|row| row.kind.as_str()).collect();
    println!("trace: {}", kinds.join(", "));
    for row in &context.trace {
        println!(
            "{} {}: {} (real: {}, needs: {:?})",
            row.index, row.kind, row.outcome.summary, row.outcome.real, row.outcome.needs
        );
    }
    println!("verbs: {}", context.trace[3].outcome.data["verbs"]);

    assert_eq!(kinds, ["KvmBoot", "Seed", "Configure", "InstallApp"]);
    assert!(root.join("opt/korp/current/korp").exists());
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
