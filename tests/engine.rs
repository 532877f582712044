//! The flow engine, as a library caller sees it.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use knarr::internal::service::{Manager, Status};
use knarr::layout::Layout;
use knarr::orchestration::modules::{InstallAppModule, KvmBootModule, KvmMachine};
use knarr::orchestration::{Flow, Registry, RunContext, SteeringModule, Step, StepOutcome, run_ron};
use knarr::product::{ComponentSpec, Firmware};
use knarr::service::{Backend, ServiceSpec};

fn korp() -> ComponentSpec {
    ComponentSpec::new("korp", "run", "_korp").with_arg("${{ data_dir }}")
}

fn bundle(folder: &Path) -> std::path::PathBuf {
    let program = folder.join("bundle/run");
    fs_err::create_dir_all(folder.join("bundle")).unwrap();
    fs_err::write(&program, "#!/bin/sh\necho $$ >\"$1/pid\"\nexec sleep 600\n").unwrap();
    fs_err::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    folder.join("bundle")
}

struct Greet(&'static str);

impl SteeringModule for Greet {
    fn kind(&self) -> &str {
        "Greet"
    }

    fn run(&self, step: &Step, context: &mut RunContext) -> knarr::Result<StepOutcome> {
        let who = step.fields()["who"].as_str().map(String::from).ok_or_else(|| knarr::Error::msg("whom?"))?;
        context.vars.insert("greeting".to_owned(), format!("{} {who}", self.0));
        Ok(StepOutcome::done("greeted"))
    }
}

#[test]
fn the_last_module_registered_for_a_kind_wins() {
    let registry = Registry::native_default().register(Greet("hello")).register(Greet("hej"));
    let mut context = RunContext::default();
    run_ron(r#"[Greet(who: "you")]"#, &registry, &mut context).unwrap();
    assert_eq!(context.vars["greeting"], "hej you");
    assert!(context.trace[0].outcome.real);
    for kind in ["KvmBoot", "RedfishBoot", "OciDeploy", "TerraformApply", "Seed", "Configure", "InstallApp", "Federate"]
    {
        assert!(registry.kinds().contains(&kind) && registry.get(kind).is_some(), "{kind}");
    }
}

#[test]
fn an_unregistered_kind_gives_the_index_of_its_step() {
    let registry = Registry::native_default().register(Greet("hello"));
    let error = run_ron(r#"[Greet(who: "you"), Gret()]"#, &registry, &mut RunContext::default()).unwrap_err();
    assert_eq!(format!("{error:#}"), "step 2 (Gret): no module of kind Gret is registered; did you mean `Greet`?");
}

#[test]
fn with_boot_off_a_machine_gives_its_command_line_and_an_app_its_unit() {
    let machine = KvmMachine::new("absent.raw").with_setting("memory_mib", "2048");
    let registry = Registry::native_default()
        .register(KvmBootModule::default().with_machine("os", machine))
        .register(InstallAppModule::default().with_spec(korp().with_port(9000)));
    let flow = r#"[
        BootOS(backend: Kvm, os: "os"),
        Configure(target: "machine", params: {"cpus": "3"}),
        Configure(target: "korp", params: {"SITE": "on ${{ booted_os }}"}),
        InstallApp(spec: "korp"),
        InstallApp(spec: "other"),
    ]"#;
    let mut context = RunContext::default();
    run_ron(flow, &registry, &mut context).unwrap();

    let outcomes: Vec<_> = context.trace.iter().map(|row| &row.outcome).collect();
    let argv = serde_json::from_value::<Vec<String>>(outcomes[0].data["argv"].clone()).unwrap().join(" ");
    for words in ["qemu", "-m 2048", "-smp 3", "restrict=on", "hostfwd=tcp:127.0.0.1:9000-"] {
        assert!(argv.contains(words), "{words} is not in {argv}");
    }
    assert_eq!(outcomes[3].data["mode"], "render_only");
    let unit = outcomes[3].data["unit"].as_str().unwrap();
    assert!(unit.contains("User=_korp") && unit.contains("SITE=on os"), "{unit}");
    assert!(outcomes[3].needs.iter().any(|need| need.contains("bundle")));
    assert!(outcomes[4].needs.iter().any(|need| need.contains("the app other")));
    assert!(outcomes.iter().all(|outcome| outcome.real == outcome.needs.is_empty()));
    assert!(!outcomes[0].real && !outcomes[3].real);
}

#[test]
fn a_caller_chooses_the_kernel_the_firmware_and_the_service_manager() {
    let outcomes = |machine: KvmMachine| {
        let registry = Registry::native_default()
            .register(KvmBootModule::default().with_machine("os", machine))
            .register(InstallAppModule::default().with_spec(korp()).with_backend(Backend::Runit));
        let mut context = RunContext::default();
        run_ron(r#"[BootOS(backend: Kvm, os: "os"), InstallApp(spec: "korp")]"#, &registry, &mut context).unwrap();
        let argv = serde_json::from_value::<Vec<String>>(context.trace[0].outcome.data["argv"].clone()).unwrap();
        (argv.join(" "), context.trace[1].outcome.data.to_string())
    };
    let disk = || KvmMachine::new("absent.raw");
    let (argv, app) = outcomes(disk().with_kernel("vmlinuz", Some("initrd.img".as_ref()), "root=/dev/vda1"));
    assert!(["-kernel ", "-initrd ", "-append root=/dev/vda1"].iter().all(|it| argv.contains(it)), "{argv}");
    assert!(app.contains("#!/bin/sh") && !app.contains("[Service]"), "{app}");
    let (argv, _) = outcomes(disk().with_firmware(Firmware::Uefi));
    assert!(argv.contains("if=pflash") && !argv.contains("-kernel"), "{argv}");
}

#[test]
fn a_stub_that_the_caller_names_is_not_looked_for_elsewhere() {
    let root = tempfile::tempdir().unwrap();
    let module = KvmBootModule::default().with_machine("os", KvmMachine::new("absent.raw")).with_stub("absent-stub");
    let mut context = RunContext { work_dir: Some(root.path().into()), boot: true, ..Default::default() };
    let ran =
        run_ron(r#"[BootOS(backend: Kvm, os: "os")]"#, &Registry::native_default().register(module), &mut context);
    assert!(format!("{:#}", ran.unwrap_err()).contains("absent-stub"));
}

#[test]
fn install_product_builds_the_tree_and_mints_the_identity_once() {
    let folder = tempfile::tempdir().unwrap();
    let (bundle, layout) = (bundle(folder.path()), Layout::new(folder.path().join("root")));
    let install = || knarr::install::install_product(&korp(), &bundle, &layout, Backend::SystemdSystem).unwrap();
    let verbs: Vec<String> = install().verbs.iter().map(|verb| verb.join(" ")).collect();
    let at = |word| verbs.iter().position(|verb| verb.contains(word)).unwrap();
    assert!(at("enable") < at("start"), "{verbs:?}");
    assert!(
        layout.app_dir("korp").join("run").exists()
            && layout.data_dir("korp").is_dir()
            && layout.log_dir("korp").is_dir()
    );

    let key = || std::fs::read(layout.identity_dir("korp").join("key.pem")).unwrap();
    let first = key();
    install();
    assert_eq!(key(), first);
}

#[test]
fn with_boot_on_an_app_runs_and_a_later_failure_undoes_it() {
    let folder = tempfile::tempdir().unwrap();
    let layout = Layout::new(folder.path().join("root"));
    let module = InstallAppModule::default().with_spec(korp()).with_bundle("korp", bundle(folder.path()));
    let registry = Registry::native_default().register(module).register(Greet("hello"));
    let run = |flow| {
        run_ron(
            flow,
            &registry,
            &mut RunContext { work_dir: layout.root().map(Into::into), boot: true, ..Default::default() },
        )
    };
    let (manager, service) = (Manager::new(Backend::Detached, &layout), ServiceSpec::new("korp", "/"));

    let error = run(r#"[InstallApp(spec: "korp"), Greet()]"#).unwrap_err().to_string();
    assert!(error.contains("whom?") && error.contains("All is undone"), "{error}");
    assert_eq!(manager.status(&service).unwrap(), Status::Stopped);
    assert!(!layout.software_dir("korp").exists() && !layout.data_dir("korp").exists());

    run(r#"[InstallApp(spec: "korp")]"#).unwrap();
    let status = manager.status(&service).unwrap();
    manager.stop(&service).unwrap();
    assert!(matches!(status, Status::Running { .. }) && layout.data_dir("korp").join("pid").exists());
}

#[test]
fn flows_of_two_products_share_a_root_and_one_of_the_same_product_replaces_its_apps() {
    let folder = tempfile::tempdir().unwrap();
    let layout = Layout::new(folder.path().join("root"));
    let run = |product: &str, app: &str| {
        let spec = ComponentSpec::new(app, "run", "nobody").with_arg("${{ data_dir }}");
        let mut registry = Registry::native_default();
        registry.insert(InstallAppModule::default().with_spec(spec).with_bundle(app, bundle(&folder.path().join(app))));
        let context = RunContext { work_dir: layout.root().map(Into::into), boot: true, ..Default::default() };
        Flow::new([Step::InstallApp { spec: app.to_owned() }]).run(&registry, &mut context.with_product(product))
    };
    let (manager, apps) = (Manager::new(Backend::Detached, &layout), ["till", "wiki", "ledger"]);
    let running = || apps.map(|app| matches!(manager.status(&ServiceSpec::new(app, "/")), Ok(Status::Running { .. })));

    let outcomes = [run("shop", "till"), run("docs", "wiki")];
    let side_by_side = running();
    let (taken, replaced) = (run("other", "wiki"), run("shop", "ledger"));
    let afterwards = running();
    apps.iter().for_each(|app| manager.stop(&ServiceSpec::new(*app, "/")).unwrap());

    for outcome in outcomes.into_iter().chain([replaced]) {
        assert!(matches!(&outcome.unwrap()[..], [step] if step.real && step.data["mode"] == "installed"));
    }
    assert_eq!((side_by_side, afterwards), ([true, true, false], [false, true, true]));
    assert!(taken.unwrap_err().to_string().contains("holds something else"));
    assert!(run("../shop", "till").unwrap_err().to_string().contains("cannot be a name"));
}
