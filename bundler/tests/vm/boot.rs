//! The ways to boot, and the ways in which a boot fails.

use std::io::{Read, Write};
use std::process::Command;

use crate::support::{Project, Site, run};
use crate::{assert_confined, ctl, cut_power, go_offline, install, patiently, prepared, private_etc};

/// A project with the guest as machine `vm`, and an app that serves a page on port 80.
pub fn project(machine: &str, seed: &str) -> Project {
    let project = Project::new();
    std::os::unix::fs::symlink(prepared("guest"), project.path("guest")).unwrap();
    project
        .program("web/busybox", std::fs::read(knarr::internal::process::find("busybox").unwrap()).unwrap())
        .write("web/index.html", "from the guest");
    let app = r#"App(bundle: "web", exec: "busybox", args: ["httpd", "-f", "-p", "80"], ports: [80], health: Http(port: 80))"#;
    project.manifest("1.0.0", &format!(r#"machines: {{"vm": Kvm({machine}, cpus: 1)}}, apps: {{"web": {app}}}"#));
    project.flow(&format!(r#"[BootOS(backend: Kvm, os: "vm"), Seed(config: {seed:?}), InstallApp(spec: "web")]"#));
    project
}

pub const DIRECT: &str = r#"disk: "guest/disk.qcow2", kernel: "guest/vmlinuz", initrd: "guest/initrd""#;

#[test]
fn a_guest_that_never_reports_in_ends_with_its_console() {
    go_offline();
    let project =
        project(&format!(r#"{DIRECT}, cmdline: "earlyprintk=ttyS0 console=ttyS0 break=top""#), "#cloud-config\n");
    let (installer, site) = (project.build(), Site::new());
    // QEMU itself dies too, early in the boot.
    let console = site.path("var/lib/knarr/products/site/machines/vm/console.log");
    let has_begun = |_: &str| console.metadata().is_ok_and(|console| console.len() > 0);
    cut_power(
        &site,
        &mut install(&site, &installer, &project, &["--set", "vm.boot_timeout_secs=60"]),
        false,
        has_begun,
    )
    .exits(1)
    .says("is started again")
    .says("did not report in within 60 s")
    .says("The end of its console:\n")
    .says("site is not installed");
    assert!(!site.path("var/lib/knarr/products").exists() && site.processes().is_empty());
}

#[test]
fn a_failure_of_cloud_init_is_shown() {
    go_offline();
    let seed = "#cloud-config\nruncmd: ['echo no café today; exit 9']\n";
    let project = project(&format!(r#"{DIRECT}, cmdline: "root=LABEL=root console=ttyS0""#), seed);
    let (installer, site) = (project.build(), Site::new());
    patiently(&mut install(&site, &installer, &project, &[]))
        .exits(1)
        .says("cloud-init failed")
        .says("scripts-user")
        .says("no café today");
    assert!(!site.path("var/lib/knarr/products").exists() && site.processes().is_empty());
}

/// Makes the bridge `br0`, and gives QEMU leave to use it, for this thread alone.
fn bridge() -> tempfile::TempDir {
    let scratch = tempfile::tempdir().unwrap();
    private_etc(scratch.path());
    let lan = r#"mount -t sysfs sysfs /sys &&
        mkdir -p /etc/qemu && echo 'allow br0' >/etc/qemu/bridge.conf &&
        ip link add br0 type bridge && ip address add 192.0.2.1/24 dev br0 && ip link set br0 up"#;
    run(Command::new("sh").args(["-c", lan])).exits(0);
    scratch
}

#[test]
fn two_guests_on_one_bridge_reach_each_other() {
    go_offline();
    let _scratch = bridge();
    let machine = |host| {
        format!(r#"{DIRECT}, cmdline: "root=LABEL=root console=ttyS0", bridge: "br0", address: "192.0.2.{host}/24""#)
    };
    let project = project(&machine(10), "#cloud-config\n");
    let client = r#"apps: {"client": App(bundle: "web", exec: "busybox", args: ["sleep", "900"],
        health: Exec(argv: ["busybox", "wget", "-qO-", "http://192.0.2.10/"])), "#;
    project.edit("knarr.ron", "apps: {", client);
    project.edit("knarr.ron", "machines: {", &format!(r#"machines: {{"other": Kvm({}, cpus: 1), "#, machine(11)));
    project.edit("flow.ron", r#""web")]"#, r#""web"), BootOS(backend: Kvm, os: "other"), InstallApp(spec: "client")]"#);
    let (installer, site) = (project.build(), Site::new());
    patiently(&mut install(&site, &installer, &project, &[])).exits(0);
    ctl(&site, "site", &["status"]).exits(0).says("app client: healthy");
}

#[test]
fn a_uefi_guest_on_a_bridge_gets_a_whole_first_boot_after_a_power_cut() {
    go_offline();
    let _scratch = bridge();
    let seed = "#cloud-config\npackages: [half]\nruncmd: ['echo first half >/dev/ttyS0; sync; sleep 3; cat /opt/half >>/root/boots']\n";
    let project = project(
        r#"disk: "disk.raw", firmware: Uefi, packages: "half.deb", bridge: "br0", address: "192.0.2.10/24""#,
        seed,
    );
    run(Command::new("qemu-img")
        .args(["convert", "-O", "raw"])
        .args([project.path("guest/disk.qcow2"), project.path("disk.raw")]))
    .exits(0);
    let control = "Package: half\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: a file\n";
    project
        .write("deb/DEBIAN/control", control)
        .write("deb/opt/half", "second half\n")
        .shell("dpkg-deb -b deb half.deb")
        .exits(0);
    // The same native module, once in the machine and once on the host.
    project.program("where", "#!/bin/sh\necho \"{\\\"summary\\\": \\\"under $KNARR_ROOT on $(uname -n)\\\"}\"\n");
    let modules = r#"modules: {"Inside": Native(path: "where"), "Outside": Native(path: "where", on: Host)},"#;
    project
        .shell(&format!("sed -i '1a {modules}' knarr.ron; sed -i 's/InstallApp/Inside(), Outside(), &/' flow.ron"))
        .exits(0);
    let (installer, site) = (project.build(), Site::new());

    let console = site.path("var/lib/knarr/products/site/machines/vm/console.log");
    let in_runcmd =
        |_: &str| std::fs::read(&console).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains("first half"));
    cut_power(&site, &mut install(&site, &installer, &project, &[]), true, in_runcmd);
    patiently(&mut install(&site, &installer, &project, &[]))
        .exits(0)
        .says("Undoing the interrupted install")
        .says("web: 192.0.2.10:80")
        .says("Inside: under / on vm\n")
        .says(&format!("Outside: under {} on", site.root.display()));
    assert_confined(&site.root, "nobody");
    let facts = ctl(&site, "site", &["shell", "--", "sh", "-c", "cat /root/boots; ls -d /sys/firmware/efi"]).exits(0);
    assert_eq!(facts.stdout, "second half\n/sys/firmware/efi\n");

    let (mut stream, mut page) = (std::net::TcpStream::connect("192.0.2.10:80").unwrap(), String::new());
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut page).unwrap();
    assert!(page.ends_with("from the guest"), "{page}");
}
