//! Real guests under real QEMU. Each test has a network namespace of its own, with loopback alone.
//!
//! All but the demo have one processor: where guests share few cores, two emulated ones mostly wait for each other.

#[path = "../support/mod.rs"]
mod support;

mod appliance;
mod backup;
mod boot;
mod changes;
mod demo;
mod host;
mod selinux;
mod smoke;
mod webshop;

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use support::{Outcome, Project, Site, go_offline, run, run_within};

/// How long an install may take under emulation, on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(1800);

/// What the suite's script has prepared.
fn prepared(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("KNARR_PREPARED").expect("run this through scripts/suites/smoke, vm or webshop"))
        .join(name)
}

fn patiently(command: &mut Command) -> Outcome {
    run_within(PATIENCE, command)
}

fn install(site: &Site, installer: &Path, signer: &Project, more: &[&str]) -> Command {
    site.command(installer, &[&["install", "--yes", "--trust", &signer.public_key()], more].concat())
}

/// Runs the control program, which finds its site by itself.
fn ctl(site: &Site, product: &str, words: &[&str]) -> Outcome {
    patiently(Command::new(site.path(&format!("usr/local/sbin/{product}-ctl"))).args(words))
}

/// The id of the QEMU that runs in `folder`, or under it.
fn qemu_in(folder: &Path) -> String {
    let is_qemu = |process: &PathBuf| {
        process.join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(folder))
            && std::fs::read_to_string(process.join("comm")).is_ok_and(|name| name.starts_with("qemu"))
    };
    let process = knarr::internal::fsx::entries(Path::new("/proc")).unwrap().into_iter().find(is_qemu);
    process.expect("QEMU runs").file_name().unwrap().display().to_string()
}

/// Every thread of the QEMU under `folder` runs as `user`, with no capability and under a system call filter.
fn assert_confined(folder: &Path, user: &str) {
    let id = run(Command::new("id").args(["-u", user])).exits(0).stdout;
    let facts = [format!("Uid:{}\n", format!("\t{}", id.trim()).repeat(4)), "CapPrm:\t0000000000000000\n".into()];
    let threads = knarr::internal::fsx::entries(Path::new(&format!("/proc/{}/task", qemu_in(folder)))).unwrap();
    let statuses: Vec<_> = threads.iter().filter_map(|it| std::fs::read_to_string(it.join("status")).ok()).collect();
    assert!(!statuses.is_empty());
    for status in statuses {
        assert!(facts.iter().all(|fact| status.contains(fact)) && status.contains("Seccomp:\t2\n"), "{status}");
    }
}

/// Gives this thread mounts of its own, and an `/etc` whose changes go to `scratch`.
fn private_etc(scratch: &Path) {
    // SAFETY: these namespaces change no descriptor's meaning.
    unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWNS | rustix::thread::UnshareFlags::FS) }
        .unwrap();
    let script = r#"mount --make-rprivate / && mkdir "$0/upper" "$0/work" &&
        mount -t overlay etc -o "lowerdir=/etc,upperdir=$0/upper,workdir=$0/work" /etc"#;
    run(Command::new("sh").args(["-c", script]).arg(scratch)).exits(0);
}

/// Starts a command, and cuts the power of the site's machine once `moment` has come. With `host_too`, the
/// installer dies with it.
fn cut_power(site: &Site, command: &mut Command, host_too: bool, moment: impl Fn(&str) -> bool) -> Outcome {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut child: Child =
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.reopen().unwrap()).spawn().unwrap();
    let said = || std::fs::read_to_string(&log).unwrap();
    while !moment(&said()) {
        assert!(child.try_wait().unwrap().is_none(), "it ended before the moment came:\n{}", said());
        std::thread::sleep(Duration::from_millis(50));
    }
    if host_too {
        child.kill().unwrap();
    }
    run(Command::new("sh").args(["-c", "kill -KILL $0", &qemu_in(&site.root)])).exits(0);
    Outcome { code: child.wait().unwrap().code(), stdout: String::new(), stderr: said() }
}
