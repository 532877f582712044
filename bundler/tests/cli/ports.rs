//! Ports that the site chooses, over TCP and UDP, in IPv4 and IPv6.

use std::net::{TcpListener, UdpSocket};
use std::path::PathBuf;

use crate::support::{Project, Site, free_port, get, wait_until};

/// Serves a page on the value `http`, and answers datagrams on the value `log` at ::1.
const SERVER: &str = r#"#!/usr/bin/python3
import http.server, socket, sys, threading
udp = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
udp.bind(("::1", int(sys.argv[2])))
threading.Thread(target=lambda: [udp.sendto(*udp.recvfrom(99)) for _ in range(99)]).start()
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), http.server.SimpleHTTPRequestHandler).serve_forever()
"#;

fn release(project: &Project, version: &str, [http, log]: [u16; 2]) -> PathBuf {
    let app = r#"App(bundle: "web", exec: "serve", args: ["${{ http }}", "${{ log }}"],
        ports: ["${{ http }}", "${{ log }}/udp"], health: Http(port: "${{ http }}"))"#;
    let values = format!(r#""http": Port(default: {http}), "log": Port(default: {log})"#);
    project.program("web/serve", SERVER).write("web/index.html", version).flow(r#"[InstallApp(spec: "web")]"#);
    project.manifest(version, &format!(r#"apps: {{"web": {app}}}, values: {{{values}}}"#)).build()
}

#[test]
fn everything_follows_the_ports_that_a_site_chooses() {
    let (project, site) = (Project::new(), Site::new());
    let [http, log, chosen, later, moved] = [(); 5].map(|()| free_port());
    let file = release(&project, "1.0.0", [http, log]);
    site.run(&file, &["inspect"]).exits(0).says("ports: ${{ http }}, ${{ log }}/udp\n");

    let taken = (TcpListener::bind(("::1", http)).unwrap(), UdpSocket::bind(("127.0.0.1", log)).unwrap());
    site.install(&file, &project, &[])
        .exits(4)
        .says(&format!("needs port {http}, but it is in use: stop what `ss -ltnp"))
        .says("or choose another with --set http=PORT")
        .says(&format!("needs port {log}/udp, but it is in use: stop what `ss -lunp"));

    // One number serves both protocols.
    site.install(&file, &project, &["--set", &format!("http={chosen}"), "--set", &format!("log={chosen}")])
        .exits(0)
        .says(&format!("listens on ports {chosen}, {chosen}/udp\n"))
        .says(&format!("web: 127.0.0.1:{chosen}, [::1]:{chosen}/udp\n"));
    let client = UdpSocket::bind("[::1]:0").unwrap();
    client.set_nonblocking(true).and_then(|()| client.send_to(b"ping", ("::1", chosen))).unwrap();
    wait_until("the datagram comes back", || client.recv(&mut [0; 9]).is_ok_and(|length| length == 4));

    site.ctl(&["configure", "--yes", "--set", &format!("http={http}")]).exits(4).says("in use");
    site.ctl(&["configure", "--yes", "--set", &format!("http={later}")]).exits(0);
    assert_eq!((get(chosen, "/"), get(later, "/")), (None, Some("1.0.0".to_owned())));
    site.ctl(&["status"]).exits(0).says(&format!("at 127.0.0.1:{later}, at [::1]:{chosen}/udp"));

    site.install(&release(&project, "2.0.0", [http, log]), &project, &["--set", &format!("http={moved}")]).exits(0);
    assert_eq!(get(moved, "/").as_deref(), Some("2.0.0"));
    site.ctl(&["rollback", "--yes"]).exits(0).says(&format!("listens on ports {later}, "));
    assert_eq!((get(moved, "/"), get(later, "/")), (None, Some("1.0.0".to_owned())));
    drop(taken);
}

/// A product called `name`, whose one app only lists `ports`.
fn idle(project: &Project, name: &str, ports: &str) -> PathBuf {
    let app = format!(
        r#""{name}": App(exec: "/bin/sleep", args: [1000], ports: [{ports}], health: Exec(argv: ["/bin/true"]))"#
    );
    let fields = format!(r#"apps: {{{app}}}, values: {{"a": Text(default: "1024"), "b": Port(default: 1025)}}"#);
    project.write("knarr.ron", format!(r#"Installer(name: "{name}", version: "1.0.0", flow: "flow.ron", {fields})"#));
    project.flow(&format!("[InstallApp(spec: {name:?})]")).build_as(&format!("{name}.run"))
}

#[test]
fn a_chosen_port_is_held_against_the_others_and_against_other_products() {
    let (project, site, port) = (Project::new(), Site::new(), free_port());
    let (a, b) = (format!("a={port}"), format!("b={port}"));
    let both = idle(&project, "both", r#""${{ a }}", "${{ b }}""#);
    site.install(&both, &project, &["--set", &a, "--set", &b])
        .exits(4)
        .says("is wanted twice by app both")
        .says("--set b=PORT");
    site.install(&both, &project, &["--set", "a=http"]).exits(2).says(r#"the value a: "http" is no port"#);

    site.install(&idle(&project, "first", r#""${{ a }}/udp""#), &project, &["--set", &a]).exits(0);
    site.install(&idle(&project, "second", &format!(r#""{port}/udp""#)), &project, &[])
        .exits(4)
        .says(&format!("needs port {port}/udp, but it belongs to first"));
    site.install(&idle(&project, "third", &port.to_string()), &project, &[]).exits(0);
}

#[test]
fn the_forwards_of_a_machine_follow_its_apps() {
    let (project, site, port, other) = (Project::new(), Site::new(), free_port(), free_port());
    let fields = r#"machines: {"vm": Kvm(disk: "disk", memory_mib: 64)}, values: {"http": Port(default: 80)},
        apps: {"web": App(exec: "/a", ports: ["${{ http }}", "${{ http }}/udp"])}"#;
    project.write("disk", [&[0xeb; 446][..], &[0; 64], &[0x55, 0xaa]].concat()).manifest("1.0.0", fields);
    let file = project.flow(r#"[BootOS(backend: Kvm, os: "vm"), InstallApp(spec: "web")]"#).build();
    let plan = |publish: &[&str]| {
        site.run(
            &file,
            &[&["plan", "--trust", &project.public_key(), "--set", &format!("http={port}")], publish].concat(),
        )
    };
    let _taken = UdpSocket::bind(("127.0.0.1", port)).unwrap();
    plan(&[])
        .exits(4)
        .says(&format!("port {port} at 127.0.0.1:{port}, port {port}/udp at 127.0.0.1:{port})"))
        .says(&format!("machine vm needs port {port}/udp, but it is in use"))
        .says("--set http=PORT")
        .says("QEMU lets no answer out");
    plan(&["--set", &format!("vm.publish=[::1]:{port}/udp,[::1]:{other}:80,127.0.0.1:{other}:80")])
        .says(&format!("port {port}/udp at [::1]:{port}, port 80 at [::1]:{other}, "))
        .says(&format!("publishes its port 80, which no app lists, and not port {port} of app web"))
        .lacks("needs port")
        .lacks("is wanted");
}

#[test]
fn a_service_gets_its_udp_ports_and_the_right_to_bind_a_low_one() {
    use knarr::product::{Health, Probe};
    use knarr::service::{Backend, ServiceSpec, renderer_for};
    let (mut spec, mut health) = (ServiceSpec::new("dns", "/bin/dns"), Health::new(Probe::http(8053, "/"), 30));
    health.host = Some("dns.test".to_owned());
    (spec.ports, spec.udp_ports, spec.health) = (vec![8053], vec![53], Some(health));
    let rendered =
        |backend| format!("{:?}", renderer_for(backend).render(&spec, &knarr::layout::Layout::new("/")).unwrap());
    assert!(rendered(Backend::SystemdSystem).contains("AmbientCapabilities=CAP_NET_BIND_SERVICE"));
    let objects = rendered(Backend::Kubernetes);
    assert_eq!(["UDP", "udp-53", "tcp-8053", "dns.test:8053"].map(|it| objects.matches(it).count()), [2, 1, 1, 3]);
}
