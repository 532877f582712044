//! Servers as people have them, and what a failed health check says.

use crate::support::{Outcome, Project, Site, free_port};

/// `handle` is the body of `do_GET`, and `before` comes before the server serves.
fn python(address: &str, handle: &str, before: &str) -> String {
    format!(
        r#"#!/usr/bin/python3
import http.server, socket, ssl, sys, time
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self): {handle}; self.end_headers()
class Server(http.server.ThreadingHTTPServer):
    address_family = socket.AF_INET6 if ":" in "{address}" else socket.AF_INET
server = Server(("{address}", int(sys.argv[1])), Handler)
{before}
server.serve_forever()
"#
    )
}

const OK: &str = "self.send_response(200)";

/// Installs `program` with this health check. `PORT` stands for a free port, there and in what it printed.
fn install(program: &str, health: &str) -> Outcome {
    let (project, site, port) = (Project::new(), Site::new(), free_port().to_string());
    let app = format!(r#"App(bundle: "web", exec: "serve", args: [PORT], ports: [PORT], health: {health})"#);
    project.program("web/serve", program).flow(r#"[InstallApp(spec: "web")]"#);
    project.manifest("1.0.0", &format!(r#"apps: {{"web": {}}}"#, app.replace("PORT", &port)));
    let Outcome { code, stdout, stderr } = site.install(&project.build(), &project, &[]);
    Outcome { code, stdout: stdout.replace(&port, "PORT"), stderr: stderr.replace(&port, "PORT") }
}

#[test]
fn a_server_on_the_ipv6_loopback_passes() {
    for health in ["Http(port: PORT)", "Tcp(port: PORT)", r#"Http(port: PORT, host: "::1")"#] {
        install(&python("::1", OK, ""), health).exits(0).says("web: [::1]:PORT\n");
    }
}

#[test]
fn a_failure_says_where_the_app_listens_and_host_leads_there() {
    // The server is a child of the app's main process.
    let server = "#!/bin/sh\nbusybox httpd -f -p 127.0.0.2:$1\nexit 1\n";
    install(server, "Tcp(port: PORT, timeout_secs: 2)").exits(1).says("it listens on 127.0.0.2:PORT, so compare");
    install(server, r#"Tcp(port: PORT, host: "127.0.0.2")"#).exits(0).says("web: 127.0.0.2:PORT\n");
}

#[test]
fn a_name_is_sent_in_the_handshake_and_the_request_and_is_never_looked_up() {
    let tls = r#"import subprocess, tempfile
pem = tempfile.NamedTemporaryFile()
pem.write(subprocess.check_output("openssl req -x509 -newkey ed25519 -nodes -subj /CN=a -keyout -".split())); pem.flush()
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER); tls.load_cert_chain(pem.name)
tls.sni_callback = lambda _, name, __: None if name == "shop.invalid" else ssl.ALERT_DESCRIPTION_INTERNAL_ERROR
server.socket = tls.wrap_socket(server.socket, server_side=True)"#;
    let handle = r#"self.send_response(200 if self.headers["Host"] == "shop.invalid:" + sys.argv[1] else 421)"#;
    install(&python("::1", handle, tls), r#"Http(port: PORT, tls: true, host: "shop.invalid")"#).exits(0);
    install(&python("127.0.0.1", handle, tls), "Http(port: PORT, tls: true, timeout_secs: 8)")
        .exits(1)
        .says("give that as the health check's `host`");
}

#[test]
fn a_reply_that_takes_eleven_seconds_passes() {
    install(&python("127.0.0.1", &format!("time.sleep(11); {OK}"), ""), "Http(port: PORT)").exits(0);
}

#[test]
fn only_a_program_that_ended_well_is_told_to_stay_in_the_foreground() {
    install("#!/bin/sh\nsleep 1000 &\n", "Tcp(port: PORT)").exits(1).says("keeps it in the foreground");
    install("#!/bin/sh\nexit 3\n", "Tcp(port: PORT)").exits(1).says("exit status: 3").lacks("foreground");
}

#[test]
fn an_app_that_may_not_bind_a_low_port_is_told_to_list_it() {
    // A user whom the new namespace does not map has no capability, and its network has the kernel's defaults.
    let server = "#!/bin/sh\nexec unshare --user --net busybox httpd -f -p 80\n";
    install(server, "Tcp(port: PORT)").exits(1).says("`ports` in the manifest must list that port");
}
