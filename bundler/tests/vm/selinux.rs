//! A system in which SELinux is enforcing from boot: first as a product's guest, and then as a host.

use std::process::Command;

use crate::support::{Outcome, Project, Site, get};
use crate::{ctl, go_offline, install, patiently, prepared};

/// Builds `NAME-1.run`, `NAME-2.run`, and `NAME-3.run`, whose migration ruins the data and fails.
fn releases(project: &Project, name: &str, port: u16, machines: &str) {
    project.shell("mkdir -p web/bin; cp \"$(command -v busybox)\" web/bin/").exits(0);
    project.program("web/bin/serve", format!("#!/bin/sh\nexec bin/busybox httpd -f -h \"$DATA\" -p {port}\n"));
    for (version, outcome) in [("1", "true"), ("2", "true"), ("3", "false")] {
        project.program("web/bin/hook", format!("#!/bin/sh\nprintf {version} >>\"$DATA/index.html\"; {outcome}\n"));
        let manifest = format!(
            r#"Installer(name: "{name}", version: "{version}.0.0", flow: "flow.ron", machines: {{{machines}}},
                apps: {{"{name}": App(bundle: "web", exec: "bin/serve", ports: [{port}], health: Http(port: {port}),
                    env: {{"DATA": "${{{{ data_dir }}}}", "KEY": "${{{{ key }}}}"}}, files: {{"key": Value("key")}},
                    hooks: (init: ["bin/hook"], migrate: ["bin/hook"]))}},
                values: {{"key": Secret(generate: true)}})"#
        );
        project.write("knarr.ron", manifest).build_as(&format!("{name}-{version}.run"));
    }
}

fn shown(outcome: Outcome) -> Outcome {
    println!("{}", outcome.text());
    outcome
}

#[test]
fn a_guest_and_a_host_live_their_lives_with_no_denial() {
    go_offline();
    let (project, site) = (Project::new(), Site::new());
    let [disk, kernel, initrd] =
        ["disk.qcow2", "vmlinuz", "initrd"].map(|name| prepared(&format!("guest-selinux/{name}")));
    let machine = format!(
        r#""vm": Kvm(disk: {disk:?}, kernel: {kernel:?}, initrd: {initrd:?}, cpus: 1, boot_timeout_secs: 400,
            cmdline: "root=LABEL=root ro console=ttyS0 security=selinux sysctl.kernel.printk_ratelimit=0")"#
    );
    releases(project.flow(r#"[BootOS(backend: Kvm, os: "vm"), InstallApp(spec: "guest")]"#), "guest", 8080, &machine);
    releases(project.flow(r#"[InstallApp(spec: "host")]"#), "host", 8081, "");
    let inside = |lines: &str| shown(ctl(&site, "guest", &["shell", "--", "sh", "-ec", lines]));
    let upgrade = |name: &str| shown(patiently(&mut install(&site, &project.path(name), &project, &[])));

    upgrade("guest-1.run").exits(0);
    inside("cat /sys/fs/selinux/enforce; sha256sum /sys/fs/selinux/policy >/root/policy").says("1");
    upgrade("guest-2.run").exits(0);
    upgrade("guest-3.run").exits(1).says("All is undone");
    assert_eq!(get(8080, "/").as_deref(), Some("12"));

    let send = r#"tar -c key.pub host-?.run | "$0" shell -- tar -x -C /root"#;
    let control = site.path("usr/local/sbin/guest-ctl");
    patiently(Command::new("sh").args(["-c", send]).arg(control).current_dir(project.path(""))).exits(0);
    let on_host = inside("cd /root; ./host-1.run --trust key.pub --yes; host-ctl install host-2.run --yes");
    on_host.exits(0).says("SELinux is enforcing: Knarr labels");
    inside("cd /root; ./host-3.run --yes").exits(1).says("All is undone");
    inside("cd /root; host-ctl backup -o backup; host-ctl restore backup --yes").exits(0);

    shown(ctl(&site, "guest", &["restart"])).exits(0);
    assert_eq!(get(8080, "/").as_deref(), Some("12"));
    inside("host-ctl status; cat /var/lib/host/index.html").exits(0).says("12");
    inside("sha256sum -c /root/policy; restorecon -Rnv /opt /etc/guest /etc/host /var/lib/host /var/lib/knarr")
        .exits(0)
        .lacks("Would relabel");
    let denials = inside("journalctl --quiet --output=cat --grep 'avc: +denied' || true").stdout;
    let words =
        ["knarr", "initrc_t", "\"guest", "\"host-", "\"host\"", "busybox", "serve", "unlabeled_t", "dev=\"vdb\""];
    assert_eq!(Vec::from_iter(denials.lines().filter(|it| words.iter().any(|word| it.contains(word)))), [""; 0]);
}
