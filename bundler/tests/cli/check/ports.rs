//! Mistakes in an app's ports, and in where its health check goes.

use super::{finds, project};

const VALUES: &str = r#"values: {"https": Port(default: 443), "free": Port(), "pin": Secret(), "word": Text(default: "web"),
    "protocol": Choice(of: ["udp", "tcp"])}"#;

fn check(apps: &[&str], expected: &[&str]) {
    let entries = apps.iter().zip('a'..).map(|(fields, name)| format!("\"{name}\": App(exec: \"/a\", {fields}),\n"));
    let steps = apps.iter().zip('a'..).map(|(_, name)| format!("InstallApp(spec: \"{name}\"),"));
    let fields = format!("apps: {{{}}}, {VALUES}", String::from_iter(entries));
    finds(&project(&fields, &format!("[{}]", String::from_iter(steps))), expected);
}

#[test]
fn every_form_is_taken_and_the_protocols_do_not_clash() {
    let first =
        r#"ports: [53, 53, "80", "81/tcp", "${{ https }}"], health: Http(port: "${{ https }}", host: "${{ word }}")"#;
    let second = r#"ports: ["53/udp", "${{ https }}/udp", "${{ free }}/${{ protocol }}"], health: Tcp(port: "80", host: "[::1]")"#;
    check(&[first, second], &[]);
}

#[test]
fn what_cannot_become_a_port_is_refused() {
    let ports = r#"ports: ["http", "0/udp", "80/sctp", "8080:80", "${{ htps }}", "${{ pin }}", "${{ word }}", "${{ free }}-9"]"#;
    let apps = [
        ports,
        r#"health: Tcp(port: "53/udp")"#,
        r#"health: Http(port: "${{ nothing }}", host: "https://localhost")"#,
        r#"health: Http(port: 80, host: "${{ pin }}")"#,
    ];
    let expected = [
        "http => is no port",
        "0/udp => from 1 to 65535",
        "80/sctp => `/udp`",
        "8080:80 => one number",
        "${{ htps }} => did you mean `https`?",
        "${{ pin }} => make it a Port",
        r#"${{ word }} => "web" is no port"#,
        "${{ free }}-9 => is no port",
        "53/udp => with `Exec`",
        "${{ nothing }} => not among the manifest's `values`",
        "https://localhost => is no host",
        "${{ pin }} => is a secret",
    ];
    check(&apps, &expected);
}

#[test]
fn defaults_must_not_clash() {
    let expected =
        ["${{ https }} => port 443 is wanted by both `a` and `b`", "53/udp => port 53/udp is wanted by both"];
    check(&[r#"ports: [443, "53/udp"]"#, r#"ports: ["${{ https }}", "53/udp"]"#], &expected);
}
