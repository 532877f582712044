//! Every manager's definition of one awkward service. `KNARR_BLESS=1` rewrites the snapshots.

use std::path::Path;

use knarr::internal::service::check_relax;
use knarr::layout::Layout;
use knarr::product::{Health, Probe};
use knarr::service::{Backend, Rendered, ServiceSpec, renderer_for};

const CANARY: &str = "canary-$'\"\\\n";

fn spec(backend: Backend) -> ServiceSpec {
    let mut spec = ServiceSpec::new("korp", "/opt/korp/current/bin/korp");
    spec.description = "Korp's 100% server".into();
    spec.args = ["serve", "", ";", "$$ ${X} $(Y) %h", "'a' \"b\" å & c\\"].map(String::from).into();
    spec.env = [("EMPTY", ""), ("ODD", "$$ ${X} %h 'a' \"b\" no\\")].map(|(k, v)| (k.into(), v.into())).into();
    spec.user = Some("_korp".into());
    spec.working_dir = "/opt/korp/current".into();
    spec.writable = vec!["/var/lib/korp".into(), "/var/log/korp".into()];
    spec.readable = vec!["/etc/korp".into()];
    spec.log_dir = "/var/log/korp".into();
    spec.ports = vec![443];
    spec.after = vec!["db".into()];
    (spec.stop.signal, spec.stop.timeout_secs) = ("INT".into(), 120);
    spec.health = Some(Health::new(Probe::https(443, "/up"), 60));
    spec.image = backend.runs_images().then(|| "localhost/korp:1".into());
    if backend != Backend::WindowsService {
        spec.args.push("two\nlines".into());
        spec.secret_env.insert("PASSWORD".into(), CANARY.into());
    }
    spec
}

fn render(backend: Backend, spec: &ServiceSpec) -> knarr::Result<Rendered> {
    renderer_for(backend).render(spec, &Layout::new("/"))
}

#[test]
fn definitions_match_their_snapshots() {
    let mut stale = String::new();
    for &backend in Backend::ALL {
        let text = render(backend, &spec(backend)).unwrap().to_string().replace('\r', "");
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/service_snapshots/{backend}.txt"));
        if std::fs::read_to_string(&path).ok().as_ref() != Some(&text) {
            stale += &format!("{} is not:\n{text}\n", path.display());
            if std::env::var_os("KNARR_BLESS").is_some() {
                std::fs::write(&path, &text).unwrap();
            }
        }
    }
    assert!(stale.is_empty(), "{stale}");
}

#[test]
fn secrets_are_only_in_files_that_others_cannot_read() {
    for &backend in Backend::ALL.iter().filter(|&&backend| backend != Backend::WindowsService) {
        let rendered = render(backend, &spec(backend)).unwrap();
        // Kubernetes has it in base64.
        let holds = |text: &str| ["canary", "Y2FuYXJ5"].iter().any(|form| text.contains(form));
        let holders: Vec<_> = rendered.files.iter().filter(|file| holds(&file.content)).collect();
        assert!(matches!(holders[..], [file] if file.secret && file.mode == 0o600), "{backend}");
        assert!(!holds(&rendered.to_string()), "{backend}");
    }
}

#[test]
fn every_file_lies_under_the_root() {
    for &backend in Backend::ALL {
        let rendered = renderer_for(backend).render(&spec(backend), &Layout::new("/srv/a b")).unwrap();
        assert!(!rendered.files.is_empty(), "{backend}");
        assert!(rendered.files.iter().all(|file| file.path.starts_with("/srv/a b")), "{backend}");
    }
}

type Change = fn(&mut ServiceSpec);

#[track_caller]
fn refuses(backend: Backend, change: Change, reason: &str) {
    let mut spec = spec(backend);
    change(&mut spec);
    let error = format!("{:#}", render(backend, &spec).expect_err(reason));
    assert!(error.contains(reason), "{backend}: {error}");
}

#[test]
fn what_no_manager_can_express_is_refused_by_all() {
    let cases: [(Change, &str); 7] = [
        (|spec| spec.name = "../ssh".into(), "cannot be a name"),
        (|spec| spec.after.push("a\nb".into()), "cannot be a name"),
        (|spec| spec.user = Some("a; b".into()), "cannot be an account"),
        (|spec| spec.args.push("\0".into()), "NUL"),
        (|spec| drop(spec.env.insert("A B".into(), String::new())), "cannot be an environment variable"),
        (|spec| spec.stop.signal = "SIGTERM".into(), "no stop signal"),
        (|spec| spec.relax.push("ProtectHom".into()), "did you mean `ProtectHome`"),
    ];
    for &backend in Backend::ALL {
        cases.iter().for_each(|&(change, reason)| refuses(backend, change, reason));
    }
}

#[test]
fn what_one_manager_cannot_express_is_refused_by_it() {
    refuses(Backend::SystemdSystem, |spec| spec.working_dir = "/a\nb".into(), "control characters");
    refuses(Backend::SystemdSystem, |spec| spec.exec = "korp".into(), "absolute");
    refuses(Backend::Detached, |spec| (spec.exec, spec.image) = (String::new(), Some("web".into())), "container image");
    refuses(Backend::Runit, |spec| drop(spec.secret_env.insert("UID".into(), "1".into())), "keeps the variable UID");
    refuses(Backend::OpenRc, |spec| spec.name = "korp.sh".into(), ".sh");
    refuses(Backend::Dinit, |spec| spec.stop.signal = "WINCH".into(), "WINCH");
    refuses(Backend::Oci, |spec| spec.writable.push("/a:b".into()), "without `:`");
    refuses(Backend::Kubernetes, |spec| spec.name = "Korp_1".into(), "small letters");
    refuses(Backend::WindowsService, |spec| spec.args.push("a\nb".into()), "line break");
    refuses(Backend::WindowsService, |spec| spec.args.push("%PATH%".into()), "between two %");
    refuses(Backend::WindowsService, |spec| drop(spec.secret_env.insert("A".into(), "b".into())), "every user");
}

#[test]
fn hardening_is_relaxed_one_setting_at_a_time_or_all_at_once() {
    let unit = |relax: &str| {
        check_relax(relax).unwrap();
        let mut spec = spec(Backend::SystemdSystem);
        spec.relax.push(relax.into());
        render(Backend::SystemdSystem, &spec).unwrap().files.remove(0).content
    };
    assert!(!unit("PrivateDevices").contains("PrivateDevices") && unit("PrivateDevices").contains("ProtectSystem"));
    assert!(
        ["Protect", "Private", "Restrict", "SystemCall", "Bounding"].iter().all(|word| !unit("all").contains(word))
    );
}

#[test]
fn managers_are_named_alike_in_text_and_json() {
    assert_eq!(Backend::ALL.len(), 12);
    for &backend in Backend::ALL {
        assert_eq!(backend.to_string().parse::<Backend>().unwrap(), backend);
        assert_eq!(serde_json::to_value(backend).unwrap(), backend.name());
    }
    assert!("sytemd".parse::<Backend>().unwrap_err().to_string().contains("did you mean `systemd`"));
    assert_eq!(Backend::detect(&Layout::new("/srv/site")), Backend::Detached);
}
