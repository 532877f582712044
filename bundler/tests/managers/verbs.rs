//! Each verb of the library's `Manager`, repeated, under a root whose name is as awkward as the arguments.

use std::path::Path;

use knarr::internal::fsx;
use knarr::internal::service::{Manager, Status};
use knarr::layout::Layout;
use knarr::service::{Backend, ServiceSpec};

use crate::machine::{self, AWKWARD, Process, call};
use crate::support::wait_until;

const PORT: u16 = 8090;

fn probe(layout: &Layout) -> ServiceSpec {
    let (software, data) = (layout.app_dir("odd"), layout.data_dir("odd"));
    machine::write_probe(&software, "odd");
    let mut spec = ServiceSpec::new("odd", software.join("busybox").to_str().unwrap());
    spec.args = ["sh", "probe.sh", &PORT.to_string()].into_iter().chain(AWKWARD).map(String::from).collect();
    spec.env = machine::variables();
    spec.env.extend([("KNARR_DATA_DIR".into(), data.display().to_string()), ("DEAF".into(), "1".into())]);
    spec.secret_env.insert("SECRET".into(), machine::secret());
    spec.stop.timeout_secs = 1;
    spec.log_dir = layout.log_dir("odd");
    spec.writable = vec![data, spec.log_dir.clone()];
    spec.writable.iter().for_each(|folder| fsx::make_dir(folder, 0o750).unwrap());
    (spec.working_dir, spec.readable) = (software.clone(), vec![software]);
    if machine::manager().runs_images() {
        call(&["sh", "-c", "tar -cC /etc hostname | podman import - localhost/bare"]).exits(0);
        spec.image = Some("localhost/bare".into());
    }
    spec
}

#[test]
fn the_manager_is_detected() {
    let expected = match machine::manager() {
        Backend::Quadlet => Backend::SystemdSystem,
        Backend::Oci => Backend::Detached,
        other => other,
    };
    assert_eq!(Backend::detect(&Layout::for_current_user().unwrap()), expected);
}

#[test]
fn every_verb_can_be_repeated() {
    let home = if machine::manager() == Backend::SystemdUser { "/tmp" } else { "/home" };
    let root = Path::new(home).join("a b,%h $X 'å\" [*]");
    let layout = Layout::new(&root);
    let (manager, spec) = (Manager::new(machine::manager(), &layout), probe(&layout));
    let twice =
        |verb: fn(&Manager, &ServiceSpec) -> knarr::Result<()>| (0..2).for_each(|_| verb(&manager, &spec).unwrap());
    let status = || manager.status(&spec).unwrap();
    assert_eq!((manager.problems(), manager.taken("odd")), (Vec::new(), None));
    [Manager::stop, Manager::disable, Manager::remove].into_iter().for_each(twice);

    twice(Manager::install);
    assert!(manager.taken("odd").is_some());
    assert_eq!(manager.installed_as(&spec), machine::manager() == Backend::Detached);
    twice(Manager::enable);
    assert!(manager.installed_as(&spec));
    assert_eq!(status(), Status::Stopped);

    manager.start(&spec).unwrap();
    let first = Process::await_probe(PORT);
    first.assert_exact_words();
    [Manager::install, Manager::enable, Manager::start].into_iter().for_each(twice);
    assert_eq!(Process::probe(PORT).as_ref(), Some(&first));
    assert!(matches!(status(), Status::Running { pid: Some(_) }), "{}", status());
    machine::assert_secret_is_kept();

    wait_until("the log has a line", || manager.logs(&spec, 10).unwrap().contains("on stdout"));
    let mut lines = Vec::new();
    let mut each = |line: &str| {
        first.signal("USR1");
        lines.push(line.to_owned());
        line != "on request" && lines.len() < 60
    };
    manager.follow(&spec, &mut each).unwrap();
    assert_eq!(lines.last().unwrap(), "on request");

    // The probe ignores the signal, so it is killed when its time is up.
    twice(Manager::stop);
    assert_eq!(status(), Status::Stopped);
    machine::assert_no_probe_runs();

    fsx::write(&spec.working_dir.join("broken"), 0o644, "").unwrap();
    // A manager that sees it exit at once says so.
    let _ = manager.start(&spec);
    wait_until("the crash is noticed", || matches!(status(), Status::Failed(_)));
    wait_until("the crash is in the log", || manager.logs(&spec, 50).unwrap().contains("this release is broken"));
    twice(Manager::stop);
    assert_eq!(status(), Status::Stopped);
    fsx::remove(&spec.working_dir.join("broken")).unwrap();
    manager.start(&spec).unwrap();
    Process::await_probe(PORT);
    assert!(matches!(status(), Status::Running { .. }), "{}", status());

    twice(Manager::disable);
    assert_eq!(manager.installed_as(&spec), machine::manager() == Backend::Detached);
    twice(Manager::remove);
    assert_eq!((manager.taken("odd"), status()), (None, Status::Stopped));
    machine::assert_no_probe_runs();
    assert_eq!(fsx::entries(layout.config_home()).unwrap(), fsx::entries(&layout.state_dir()).unwrap());
    if machine::manager().runs_images() {
        call(&["podman", "ps", "--all"]).exits(0).lacks("odd");
        call(&["podman", "secret", "ls"]).exits(0).lacks("knarr");
    }
    fsx::remove(&root).unwrap();
}
