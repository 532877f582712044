//! Exported appliances at their first boot, under a QEMU that plays the site's hypervisor.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::{Outcome, Project, get};
use crate::{PATIENCE, go_offline, patiently};

/// Serves the app's configuration, which has its values.
const SERVE: &str = "#!/bin/sh\nexec ./busybox httpd -f -p 80 -h \"$KNARR_CONFIG_DIR\"\n";
const NETWORK: &str = "user,id=lan,restrict=on,hostfwd=tcp:127.0.0.1:80-:80,hostfwd=tcp:127.0.0.1:22-:22";

fn shell(project: &Project, lines: &str) -> Outcome {
    patiently(Command::new("sh").args(["-ec", lines]).current_dir(project.path(""))).exits(0)
}

fn exported(format: &str) -> Project {
    go_offline();
    let project =
        crate::boot::project(r#"disk: "guest/disk.qcow2", memory_mib: 768"#, "#cloud-config\ntimezone: UTC\n");
    let app = r#"exec: "serve", files: {"password": Value("password"), "place": Value("place")}"#;
    project.program("web/serve", SERVE).edit("knarr.ron", r#"exec: "busybox", args: ["httpd", "-f", "-p", "80"]"#, app);
    project.edit("knarr.ron", "Http(port: 80)", "Tcp(port: 80)");
    project
        .edit("knarr.ron", "apps:", r#"values: {"password": Secret(generate: true), "place": Text()}, apps:"#)
        .build();
    shell(&project, &format!("./site.run export --root root --trust key.pub --format {format} -o out"))
        .lacks("warning");
    project
}

struct Vm<'a> {
    project: &'a Project,
    qemu: Child,
}

impl<'a> Vm<'a> {
    /// `disk` gives the file of each disk by its name. The disks stay as they are, so each boot is of a new copy.
    fn boot(project: &'a Project, disk: &dyn Fn(&str) -> String, device: &str, more: &str) -> Self {
        let mut options = format!(
            "-accel tcg -m 768 -nodefaults -display none -netdev {NETWORK} {more} \
             -chardev socket,id=console,path=console,server=on,wait=off,logfile=console.log -serial chardev:console"
        );
        for name in ["system", "setup", "data"] {
            options +=
                &format!(" -drive if=none,id={name},snapshot=on,file={} -device {device},drive={name}", disk(name));
        }
        project.write("console.log", "");
        let mut qemu = Command::new("qemu-system-x86_64");
        qemu.args(options.split_whitespace()).current_dir(project.path("")).stdin(Stdio::null());
        Self { project, qemu: qemu.spawn().unwrap() }
    }

    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        let (start, log) = (Instant::now(), self.project.path("console.log"));
        loop {
            let console = String::from_utf8_lossy(&std::fs::read(&log).unwrap()).into_owned();
            if console.contains(text) {
                return self;
            }
            let may_come = start.elapsed() < PATIENCE / 3 && self.qemu.try_wait().unwrap().is_none();
            assert!(may_come, "the console never showed {text:?}:\n{console}");
            std::thread::sleep(Duration::from_millis(300));
        }
    }

    /// Gives the secret that this copy has generated.
    fn serves(&mut self, place: &str) -> String {
        self.shows("app web: healthy").shows("Address: 10.0.2.15");
        assert_eq!(get(80, "/place").as_deref(), Some(place));
        get(80, "/password").unwrap()
    }
}

impl Drop for Vm<'_> {
    fn drop(&mut self) {
        self.qemu.kill().unwrap();
        self.qemu.wait().unwrap();
    }
}

#[test]
fn an_ova_takes_its_properties_and_then_an_ordinary_installer() {
    let project = exported("ova");
    let reader = std::env::var("KNARR_VIRT_V2V").expect("run scripts/suites/appliance");
    shell(&project, &format!("{reader} -i ova out --print-source")).says("memory: 805306368").says("vmxnet3");
    let key = shell(&project, "tar -xf out; ssh-keygen -qN '' -t ed25519 -f login; cat login.pub").stdout;
    let properties = [("place", "A &amp; B"), ("vm.address", "10.0.2.15/24"), ("vm.ssh_key", key.trim())]
        .map(|(key, value)| format!(r#"<Property oe:key="{key}" oe:value="{value}"/>"#));
    project.write(
        "cd/ovf-env.xml",
        format!("<Environment><PropertySection>{}</PropertySection></Environment>", properties.concat()),
    );
    shell(&project, "xorriso -as mkisofs -quiet -R -V 'OVF ENV' -o cd.iso cd");
    let devices = "-device pvscsi -device vmxnet3,netdev=lan,romfile= -cdrom cd.iso";
    let mut vm = Vm::boot(&project, &|name| format!("site-{name}.vmdk"), "scsi-hd", devices);
    let secret = vm.serves("A & B");

    project.edit("knarr.ron", "1.0.0", "2.0.0").build();
    let ssh = "ssh -F none -i login -o UserKnownHostsFile=known -o StrictHostKeyChecking=accept-new root@127.0.0.1";
    let upgrade = "cat >/next.run; site-ctl install /next.run --yes; findmnt -no LABEL -T /var/lib/web";
    shell(&project, &format!("{ssh} '{upgrade}' <site.run")).says("2.0.0").says("knarr-data");
    assert_eq!(vm.serves("A & B"), secret);
}

#[test]
fn two_copies_take_the_hypervisors_cloud_init_data_and_get_secrets_of_their_own() {
    let project = exported("qcow2");
    project.write("cd/meta-data", "instance-id: a\n").write("cd/user-data", "#cloud-config\nknarr: {place: 0644}\n");
    shell(&project, "xorriso -as mkisofs -quiet -R -V cidata -o cd.iso cd");
    let devices = "-device virtio-net-pci,netdev=lan,romfile= -cdrom cd.iso";
    let secret = || Vm::boot(&project, &|name| format!("out/{name}.qcow2"), "virtio-blk-pci", devices).serves("0644");
    assert_ne!(secret(), secret());
}

#[test]
fn a_vhdx_asks_on_its_console() {
    let project = exported("vhdx");
    let devices = "-device virtio-net-pci,netdev=lan,romfile=";
    let mut vm = Vm::boot(&project, &|name| format!("out/{name}.vhdx"), "virtio-blk-pci", devices);
    vm.shows("\nplace: ");
    let mut console = UnixStream::connect(project.path("console")).unwrap();
    let mut shown = console.try_clone().unwrap();
    std::thread::spawn(move || std::io::copy(&mut shown, &mut std::io::sink()));
    let answers = [
        ("place", "typed"),
        ("address", "10.0.2.15/24"),
        ("gateway", ""),
        ("dns", ""),
        ("hostname", "ours"),
        ("ssh_key", ""),
        ("root_password", ""),
    ];
    for (name, answer) in answers {
        vm.shows(&format!("{name}: "));
        writeln!(console, "{answer}").unwrap();
    }
    vm.serves("typed");
    vm.shows("place: typed").shows("ours login: ");
}
