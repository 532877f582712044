//! Real guests under real QEMU. Each test has a network namespace of its own, with loopback alone.
//!
//! All but the demo have one processor: where guests share few cores, two emulated ones mostly wait for each other.

#[path = "../support/mod.rs"]
mod support;

mod boot;
mod demo;
mod smoke;
mod webshop;

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use support::{Outcome, Project, Site, run, run_within};

/// How long an install may take under emulation, on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(1800);

/// Takes this thread, and all that it starts, off every network.
fn go_offline() {
    // SAFETY: a network namespace belongs to one thread, and no descriptor changes its meaning.
    unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWNET) }.expect("these tests need root");
    run(Command::new("ip").args(["link", "set", "lo", "up"])).exits(0);
}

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
    let qemu = site
        .processes()
        .into_iter()
        .find(|id| std::fs::read_to_string(format!("/proc/{id}/comm")).is_ok_and(|name| name.starts_with("qemu")));
    run(Command::new("sh").args(["-c", "kill -KILL $0", &qemu.expect("QEMU runs")])).exits(0);
    Outcome { code: child.wait().unwrap().code(), stdout: String::new(), stderr: said() }
}
