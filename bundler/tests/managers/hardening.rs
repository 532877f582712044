//! systemd's default sandbox: tight by systemd's own measure, and open enough for real servers.

use std::path::Path;

use knarr::internal::fsx;
use knarr::internal::service::{Manager, Status};
use knarr::layout::Layout;
use knarr::service::{Backend, ServiceSpec};

use crate::machine::{self, call};
use crate::support::{get, wait_until};

/// Runs a shell script as a hardened service in its data folder until `works`, and has systemd judge the unit.
fn serve(root: &str, name: &str, port: u16, files: &[(&str, &str)], script: &str, works: impl Fn() -> bool) {
    assert_eq!(machine::manager(), Backend::SystemdSystem);
    let layout = Layout::new(root);
    let (manager, data) = (Manager::new(Backend::SystemdSystem, &layout), layout.data_dir(name));
    fsx::make_dir(&data, 0o750).unwrap();
    files.iter().for_each(|(file, content)| fsx::write(&data.join(file), 0o644, content).unwrap());
    std::os::unix::fs::chown(&data, Some(33), Some(33)).unwrap();
    let mut spec = ServiceSpec::new(name, "/bin/sh");
    spec.args = vec!["-ec".into(), script.into()];
    spec.env.insert("HOME".into(), data.display().to_string());
    (spec.user, spec.ports) = (Some("www-data".into()), vec![port]);
    (spec.working_dir, spec.writable) = (data.clone(), vec![data]);
    manager.install(&spec).unwrap();
    manager.start(&spec).unwrap();
    wait_until(name, || {
        let status = manager.status(&spec).unwrap();
        assert!(matches!(status, Status::Running { .. }), "{status}: {}", manager.logs(&spec, 30).unwrap());
        works()
    });

    let unit = format!("{name}.service");
    assert_eq!(call(&["systemd-analyze", "verify", "--man=no", &unit]).exits(0).text(), "");
    let judged = call(&["systemd-analyze", "security", "--threshold=30", &unit]).exits(0).stdout;
    println!("{}", judged.lines().last().unwrap());
    manager.remove(&spec).unwrap();
}

fn web(root: &str, name: &str, port: u16, file: (&str, &str), script: &str) {
    serve(root, name, port, &[file], script, || get(port, "/").as_deref() == Some("hello"));
}

#[test]
fn caddy() {
    web("/home/site", "a-caddy", 81, ("index.html", "hello"), "exec caddy file-server --listen 127.0.0.1:81");
}

#[test]
fn nginx() {
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};"));
    let server = "access_log off; server { listen 127.0.0.1:82; return 200 hello; }";
    let config = format!("daemon off; pid pid; events {{}} http {{ {} {server} }}", folders.concat());
    web("/tmp/site", "a-nginx", 82, ("conf", &config), r#"exec nginx -e stderr -p "$PWD" -c conf"#);
}

#[test]
fn python() {
    let script = "python3 -c 'import multiprocessing as m, tempfile as t; m.Pool(1).close(); t.mkstemp()'
        exec python3 -m http.server -b 127.0.0.1 8083";
    web("/", "a-python", 8083, ("index.html", "hello"), script);
}

#[test]
fn node() {
    let source = "require('os').networkInterfaces(); new WebAssembly.Memory({initial: 1});
        require('http').createServer((_, out) => out.end('hello')).listen(8084, '127.0.0.1')";
    web("/", "a-node", 8084, ("main.js", source), "exec node main.js");
}

#[test]
fn java() {
    let script = r#"exec java -m jdk.httpserver -b 127.0.0.1 -p 8085 -d "$PWD""#;
    web("/", "a-java", 8085, ("index.html", "hello"), script);
}

#[test]
fn postgresql() {
    let script = r#"PATH=/usr/lib/postgresql/17/bin:$PATH; initdb --no-sync --locale=C -U me db
        exec postgres -D db -h '' -k "/tmp,$PWD""#;
    let asks = |socket| call(&["psql", "-h", socket, "-U", "me", "-Atc", "select 6 * 7", "postgres"]).stdout == "42\n";
    serve("/", "a-postgres", 5432, &[], script, || asks("/tmp") && asks("/var/lib/a-postgres"));
}

#[test]
fn only_a_relaxed_service_writes_outside_its_folders() {
    let manager = Manager::new(machine::manager(), &Layout::new("/"));
    for (relax, writes) in [(vec![], false), (vec!["ProtectSystem".to_owned()], true)] {
        let mut spec = ServiceSpec::new("a-writer", "/bin/sh");
        spec.args = vec!["-c".into(), format!("touch /srv/written; echo tried {writes}; exec sleep 600")];
        spec.relax = relax;
        manager.install(&spec).unwrap();
        manager.start(&spec).unwrap();
        wait_until("it has tried", || manager.logs(&spec, 5).unwrap().contains(&format!("tried {writes}")));
        assert_eq!(Path::new("/srv/written").exists(), writes);
        manager.remove(&spec).unwrap();
    }
}
