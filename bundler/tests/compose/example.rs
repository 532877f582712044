//! `examples/compose` under systemd at `/`, before and after the power is cut.

use std::io::{Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::process::Command;
use std::time::Duration;

use crate::shop::engine;
use crate::support::{Outcome, Project, get, run_within, wait_until};

pub fn page() -> String {
    get(8080, "/").unwrap_or_default()
}

/// Adds an entry over TCP and one over UDP.
pub fn sign_twice() {
    let mut stream = TcpStream::connect("127.0.0.1:8080").unwrap();
    stream.write_all(b"POST / HTTP/1.0\r\nContent-Length: 8\r\n\r\nover TCP").unwrap();
    stream.read_to_end(&mut Vec::new()).unwrap();
    UdpSocket::bind("127.0.0.1:0").unwrap().send_to(b"over UDP", "127.0.0.1:5140").unwrap();
    wait_until("both entries are shown", || page().ends_with(ENTRIES));
}

pub const ENTRIES: &str = "over TCP\nover UDP\n";

/// Waits until the page has both entries, or until it has not. An emulated guest takes minutes to get there.
pub fn becomes(is_served: bool) -> bool {
    let seconds = if std::env::var_os("KNARR_PREPARED").is_some() { 1800 } else { 90 };
    (0..seconds).any(|_| {
        std::thread::sleep(Duration::from_secs(1));
        page().ends_with(ENTRIES) == is_served
    })
}

fn shell(line: &str) -> Outcome {
    let outcome = run_within(Duration::from_secs(900), Command::new("sh").args(["-ec", line]).current_dir("/root"));
    println!("$ {line}\n{}", outcome.text());
    outcome
}

/// Builds `/root/VERSION.run`.
fn build(project: &Project, from: &str, version: &str) {
    project.edit("knarr.ron", &format!("version: {from:?}"), &format!("version: {version:?}"));
    project.build_as(&format!("/root/{version}.run"));
}

#[test]
fn first_boot() {
    let project = Project::new();
    project.shell("cp -R /usr/local/bin/example/. . && cp key.pub /root/").exits(0);
    build(&project, "1.0.0", "1.0.0");
    project.edit("nginx/site.conf", "X-Release 1", "X-Release 2");
    build(&project, "1.0.0", "1.0.1");
    project.write("schema/002-drop.sql", "DROP TABLE entries;\n");
    project.edit("knarr.ron", r#"health: Http("#, "timeout_secs: 20, health: Http(");
    build(&project, "1.0.1", "1.0.2");

    shell("knarr rehearse 1.0.1.run --from 1.0.0.run --check 'curl -f localhost:8080'").exits(0);
    shell("./1.0.0.run install --yes --trust key.pub").exits(0);
    sign_twice();
    shell("guestbook-ctl status").exits(0).says("service db: healthy").says("port 5140/udp");
    shell("guestbook-ctl compose guestbook -- exec -T proxy getent hosts db").exits(2);
    shell("guestbook-ctl install 1.0.1.run --yes").exits(0).says("recreate proxy; leave running");
    shell("curl -si http://127.0.0.1:8080/").says("X-Release: 2");
    shell("guestbook-ctl install 1.0.2.run --yes").exits(1).says("All is undone");
    assert!(page().ends_with(ENTRIES), "{}", page());
    shell("sync").exits(0);
}

#[test]
fn second_boot() {
    if !becomes(true) {
        shell("guestbook-ctl logs; guestbook-ctl status");
        panic!("the page is not back: {}", page());
    }
    wait_until("it is healthy", || shell("guestbook-ctl status").code == Some(0));

    shell("systemctl stop guestbook").exits(0);
    assert_eq!(engine(&["ps", "--quiet"]).exits(0).stdout, "");
    engine(&["system", "prune", "--all", "--volumes", "--force"]).exits(0);
    assert_eq!(engine(&["images", "--quiet"]).exits(0).stdout, "");
    shell("guestbook-ctl status").exits(1);
    shell("guestbook-ctl install --yes").exits(0).says("repair");
    assert!(page().ends_with(ENTRIES), "{}", page());

    shell("guestbook-ctl uninstall --purge --yes").exits(0);
    for list in [&["ps", "--all", "--quiet"][..], &["images", "--quiet"], &["volume", "ls", "--quiet"]] {
        assert_eq!(engine(list).exits(0).stdout, "");
    }
}
