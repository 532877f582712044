//! The installer of `scripts/demo`: a qcow2 disk that boots by BIOS, a WASM module and Caddy.

use std::process::{Command, Stdio};

use crate::support::{Site, get, run, wait_until};
use crate::{ctl, go_offline, patiently, prepared};

#[test]
fn one_file_installs_an_app_in_a_vm_that_lives_on_without_it() {
    go_offline();
    let stick = tempfile::Builder::new().prefix("a stick, 100% $x 'å'").tempdir().unwrap();
    for name in ["demo.run", "release.pub"] {
        std::fs::copy(prepared("demo/stick").join(name), stick.path().join(name)).unwrap();
    }
    let site = Site::named(&format!("a root, 100% $HOME \"å\" {}", "x".repeat(180)));
    let ctl = |words: &[&str]| ctl(&site, "demo", words);
    let installer = |words: &[&str]| patiently(site.command(stick.path().join("demo.run"), words).current_dir(&stick));

    let installed = installer(&["install", "--yes", "--trust", "release.pub"]).exits(0).says("web: 127.0.0.1:8080");
    if !std::fs::read_to_string("/proc/cpuinfo").unwrap().split_whitespace().any(|flag| flag == "vmx" || flag == "svm")
    {
        installed.says("falls back to emulation");
    }
    assert_eq!(get(8080, "/").unwrap(), "Hello from Caddy on knarr-demo, at the demo site.");
    ctl(&["shell", "--", "cat", "/etc/motd.d/knarr-banner"]).exits(0).says("This is the demo site.");
    ctl(&["shell", "--", "sh", "-c", "stat -c %U /proc/$(systemctl show -P MainPID web); blkid -L CIDATA; exit 5"])
        .exits(5)
        .says("_web\n/dev/vd");
    ctl(&["shell", "--", "sh", "-c", "echo kept >/var/lib/web/note"]).exits(0);

    let changed = || {
        run(Command::new("find").arg(&site.root).args(["-type", "f", "-newer"]).arg(stick.path().join("mark"))).stdout
    };
    std::fs::write(stick.path().join("mark"), "").unwrap();
    installer(&["install", "--yes"]).exits(0).says("nothing to do, nothing changed");
    // The running machine writes its own files.
    assert_eq!(changed().lines().filter(|file| !file.contains("/machines/debian-12/")).collect::<Vec<_>>(), [""; 0]);

    std::fs::remove_file(stick.path().join("demo.run")).unwrap();
    ctl(&["stop"]).exits(0);
    assert_eq!((get(8080, "/"), site.processes()), (None, vec![]));
    ctl(&["status"]).exits(1).says("machine debian-12: stopped");
    ctl(&["logs", "debian-12"]).exits(0).says("Power down");
    ctl(&["start"]).exits(0);
    assert_eq!(get(8080, "/data/note").unwrap(), "kept\n");

    // A reader of logs holds a link, and is in nobody's way.
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut follow = Command::new(site.path("usr/local/sbin/demo-ctl"));
    let mut follower = follow
        .args(["logs", "-f", "-n", "0", "web"])
        .stdin(Stdio::null())
        .stdout(log.reopen().unwrap())
        .spawn()
        .unwrap();
    let configured = ctl(&["configure", "--yes", "--set", "site_name=the \"north\" $ite"]);
    wait_until("the new process logs", || {
        std::fs::read_to_string(&log).unwrap().contains("serving initial configuration")
    });
    follower.kill().unwrap();
    follower.wait().unwrap();
    configured.exits(0).lacks("Booting");
    assert_eq!(get(8080, "/").unwrap(), "Hello from Caddy on knarr-demo, at the \"north\" $ite.");
    ctl(&["status"]).exits(0).says("app web: healthy");

    ctl(&["uninstall", "--yes"]).exits(0).says("Undoing module Banner");
    let left = knarr::internal::fsx::entries(&site.path("var/lib/knarr/products/demo/machines/debian-12")).unwrap();
    assert_eq!(left.iter().map(|file| file.file_name().unwrap()).collect::<Vec<_>>(), ["data.raw", "machine.json"]);
    assert!(site.processes().is_empty());
}
