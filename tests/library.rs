//! The promised interface, by the names and paths that callers rely on. Nothing hidden is used here.

use std::fs::File;

use knarr::archive::{Archive, PackOptions, Packer};
use knarr::layout::Layout;
use knarr::orchestration::modules::{ConfigureModule, FederateModule, InstallAppModule, SeedModule};
use knarr::orchestration::{BootBackend, Dispatch, Flow, Registry, RunContext, SteeringModule, Step, run_flow};
use knarr::product::{ComponentSpec, Probe};
use knarr::service::{Backend, ServiceRenderer, ServiceSpec, renderer_for};
use knarr::trust::{self, Sign, SigningKey};

#[test]
fn a_flow_is_read_from_a_file_or_built_of_steps() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("flow.ron");
    std::fs::write(&path, r#"[BootOS(backend: Kvm, os: "debian-12")]"#).unwrap();
    let built = Flow::new([Step::BootOS { backend: BootBackend::Kvm, os: "debian-12".into() }]);
    assert_eq!(Flow::from_ron_file(&path).unwrap(), built);
}

#[test]
fn modules_can_be_chosen_at_run_time() {
    let spec = ComponentSpec::new("korp", "/bin/korp", "_korp").with_health(Probe::http(9000, "/up"), 60);
    let mut install = InstallAppModule::default().with_spec(spec);
    install.backend = Some(Backend::OpenRc);
    let modules: [Box<dyn SteeringModule>; 4] = [
        Box::new(SeedModule::default()),
        Box::new(ConfigureModule::default()),
        Box::new(FederateModule::default()),
        Box::new(install),
    ];
    let registry = modules.into_iter().fold(Registry::default(), Registry::register);
    assert_eq!(registry.kinds(), ["Configure", "Federate", "InstallApp", "Seed"]);

    let mut context = RunContext::default();
    run_flow(&Flow::from_ron(r#"[InstallApp(spec: "korp")]"#).unwrap(), &registry, &mut context).unwrap();
    let Dispatch { outcome, .. } = &context.trace[0];
    assert_eq!(outcome.data["mode"], "render_only");
    assert_eq!(outcome.data["backend"], "openrc");
}

#[test]
fn every_manager_has_a_renderer() {
    use Backend::*;
    let native = [SystemdSystem, SystemdUser, OpenRc, Runit, S6Rc, Dinit, SysV, WindowsService, Detached];
    for backend in native.into_iter().chain([Oci, Quadlet, Kubernetes]) {
        let renderer: Box<dyn ServiceRenderer> = renderer_for(backend);
        let rendered = renderer.render(&ServiceSpec::new("korp", "/bin/korp"), &Layout::new("/")).unwrap();
        assert!(!rendered.files.is_empty(), "{backend}");
    }
}

#[test]
fn a_file_is_packed_signed_proved_and_unfolded() -> knarr::Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, unfolded) = (folder.path().join("site.run"), folder.path().join("unfolded"));
    let (key, mut file) = (SigningKey::generate("release")?, File::create(&path)?);
    let mut packer = Packer::new(&mut file, b"stub", PackOptions::default().with_level(1))?;
    packer.add_bytes("flow.ron", 0o644, b"[]")?;
    packer.finish("korp", "1.0.0", "any", |statement| Ok(vec![key.sign(statement)?]))?;

    let archive = Archive::open(&path)?;
    let seal = archive.seal();
    assert_eq!(trust::signers(seal.statement.text(), &seal.signatures)?, [key.signer()]);
    archive.verify(&|_| {})?;
    assert_eq!(archive.pluck("flow.ron")?, b"[]");
    archive.unfold(&[], &unfolded, &|_| {})?;
    assert_eq!(std::fs::read(unfolded.join("flow.ron"))?, b"[]");
    Ok(())
}
