//! A guest's life on a host's own `/`: its account, its forwards, and a disk that runs full.

use std::net::UdpSocket;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::boot::{DIRECT, project};
use crate::support::{Outcome, get, run, wait_until};
use crate::{assert_confined, go_offline, patiently, private_etc};

const ACCOUNT: &str = "_qemu-site-vm";
const CONTROL: &str = "/usr/local/sbin/site-ctl";

const APP: &str = r#"App(bundle: "web", exec: "serve", args: ["${{ http }}"], ports: ["${{ http }}", "5140/udp"],
    health: Http(port: "${{ http }}"))"#;
/// Serves the page, and logs each datagram. cloud-init needs Python, so every guest has it.
const SERVE: &str = r#"#!/bin/sh
python3 -uc 'import socket
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("", 5140))
while True: print(udp.recv(99).decode())' &
exec ./busybox httpd -f -p "$1"
"#;

fn ctl(words: &[&str]) -> Outcome {
    patiently(Command::new(CONTROL).args(words))
}

fn shell(script: &str) -> Outcome {
    run(Command::new("sh").args(["-ec", script]))
}

/// Ends the guest even if the test fails.
struct Installed;

impl Drop for Installed {
    fn drop(&mut self) {
        if Path::new(CONTROL).exists() {
            shell("rm -f /var/lib/filler");
            ctl(&["uninstall", "--purge", "--yes"]);
        }
    }
}

#[test]
fn a_guest_has_an_account_of_its_own_and_outlives_a_full_disk() {
    go_offline();
    let publish = r#"["${{ http }}", "[::1]:8081:${{ http }}", "514:5140/udp", "[::1]:515:5140/udp"]"#;
    let machine = format!(r#"{DIRECT}, cmdline: "root=LABEL=root console=ttyS0", publish: {publish}"#);
    let project = project(&machine, "#cloud-config\n");
    project.program("web/serve", SERVE).manifest(
        "1.0.0",
        &format!(r#"machines: {{"vm": Kvm({machine}, cpus: 1)}}, apps: {{"web": {APP}}}, values: {{"http": Port(default: 80)}}"#),
    );
    let (installer, scratch) = (project.build(), tempfile::tempdir().unwrap());
    private_etc(scratch.path());
    shell(
        "for folder in /var/lib /var/log /usr/local/sbin; do mount -t tmpfs -o size=1500m,mode=755 site $folder; done",
    )
    .exits(0);
    let _installed = Installed;
    let options = ["--service-manager", "detached", "--set", "http=8080", "--trust", &project.public_key()];
    let install = || patiently(Command::new(&installer).args(["install", "--yes"]).args(options));
    let account = format!("getent passwd {ACCOUNT} || getent group {ACCOUNT}");

    shell(&format!("useradd --system {ACCOUNT}")).exits(0);
    install().exits(4).says(&format!("needs the account {ACCOUNT}, which exists and was not made for it"));
    shell(&format!("userdel {ACCOUNT}")).exits(0);

    install()
        .exits(0)
        .says(&format!("QEMU sandboxed as the account {ACCOUNT}"))
        .says("web: 127.0.0.1:8080, [::1]:8081, 127.0.0.1:514/udp, [::1]:515/udp");
    assert_confined(Path::new("/var/lib/knarr/products/site"), ACCOUNT);
    assert_eq!((get(80, "/"), get(8080, "/").as_deref()), (None, Some("from the guest")));
    shell("busybox wget -qO- 'http://[::1]:8081/'").exits(0).says("from the guest");
    for (address, port) in [("127.0.0.1", 514), ("::1", 515)] {
        let (client, text) = (UdpSocket::bind((address, 0)).unwrap(), format!("sent to {address}"));
        wait_until("a datagram arrives", || {
            client.send_to(text.as_bytes(), (address, port)).unwrap();
            ctl(&["logs", "web"]).text().contains(&text)
        });
    }

    let boot_id = || ctl(&["shell", "--", "cat", "/proc/sys/kernel/random/boot_id"]).exits(0).stdout;
    let first_boot = boot_id();
    // The guest is writing when the last of the room goes.
    shell("fallocate -l $(($(df -B1 --output=avail /var/lib | tail -n 1) - 8000000)) /var/lib/filler").exits(0);
    let write = "yes | head -c 32000000 >/var/lib/knarr/written && sync";
    let mut writer =
        Command::new(CONTROL).args(["shell", "--", "sh", "-c", write]).stdin(Stdio::null()).spawn().unwrap();
    // A `status` that is talking to the guest when it is paused would wait until its link times out.
    wait_until("the disk is full", || rustix::fs::statvfs("/var/lib").unwrap().f_bavail == 0);
    wait_until("the guest is paused", || ctl(&["status"]).text().contains("machine vm: paused"));
    ctl(&["status"]).exits(1).says("the host's disk ran full").says("app web: unhealthy");
    ctl(&["start"]).exits(1).says("paused again");

    shell("rm /var/lib/filler").exits(0);
    ctl(&["start"]).exits(0).says("Resuming machine vm");
    assert!(writer.wait().unwrap().success());
    ctl(&["status"]).exits(0).says("machine vm: running");
    let read = "echo 3 >/proc/sys/vm/drop_caches; yes | head -c 32000000 | cmp - /var/lib/knarr/written";
    ctl(&["shell", "--", "sh", "-c", read]).exits(0);
    assert_eq!(boot_id(), first_boot);

    shell(&account).exits(0);
    ctl(&["uninstall", "--purge", "--yes"]).exits(0);
    shell(&account).exits(2);
}
