//! The main process of a virtual machine's service: it turns a stop signal into a press of the power button.

use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::confinement::{USER_VARIABLE, switch_user_arguments};
use super::qemu::{QEMU_LOG, console_device};
use super::{backlog, qmp, relay};
use crate::event::STOP_ASKED;
use crate::log::kept::{self, Writer};
use crate::machine::folder::CONSOLE;
use crate::poll;
use crate::process::Command;
use crate::service::Account;

/// While this file is in the machine's folder, a stop does not wait for the guest.
pub(super) const UNPLUG: &str = "unplug";
/// How long a guest may take to shut down.
pub(super) const SHUTDOWN: Duration = Duration::from_secs(180);
/// QEMU's own messages are dropped when they pass this size.
const LARGEST_QEMU_LOG: u64 = 1 << 20;

/// Runs QEMU in the current folder until it ends. Installed services call this in later stubs, so it must stay.
pub fn run_vm(argv: &[String]) -> Result<()> {
    let (program, arguments) = argv.split_first().context("no program to run")?;
    let folder = Path::new(".");
    end_orphan(folder);
    let log = kept::open(QEMU_LOG.as_ref())?.into_file();
    log.set_len(0)?;
    let (console, serial_port) = std::io::pipe()?;
    // Each connection to a forwarded port takes one of QEMU's files.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    let mut qemu = Command::new(program)
        .args(relay::take_over(arguments)?.iter().map(|argument| console_to_stdout(argument)))
        .args(user_arguments(program)?)
        .stdout(serial_port)
        .stderr(log.try_clone()?)
        .share_process_group()
        .die_with_parent()
        .spawn()?;
    let console = std::thread::spawn(|| Writer::new(CONSOLE).copy(console));

    let mut asked: Option<Instant> = None;
    let mut next_press = Instant::now();
    let mut is_up = false;
    let status = qemu.wait_with(Duration::from_millis(100), |qemu| {
        if !is_up && qmp::execute(folder, "query-status").is_ok() {
            is_up = true;
            backlog::lengthen(qemu.pid());
        }
        if log.metadata().is_ok_and(|log| log.len() > LARGEST_QEMU_LOG) {
            // No log may end the machine.
            let _ = log.set_len(0);
        }
        if STOP_ASKED.load(Ordering::SeqCst) && Instant::now() >= next_press {
            let out_of_time = asked.get_or_insert_with(Instant::now).elapsed() > SHUTDOWN;
            let order = if out_of_time || std::fs::exists(UNPLUG)? { "quit" } else { "system_powerdown" };
            // A guest that is booting or paused ignores the button, and a QEMU that is starting has no monitor yet.
            let resume = (order != "quit" && qmp::is_out_of_space(folder)).then_some("cont");
            if let Err(error) = resume.into_iter().chain([order]).try_for_each(|it| qmp::execute(folder, it).map(drop))
            {
                eprintln!("QMP {order}: {error:#}");
            }
            next_press = Instant::now() + Duration::from_secs(2);
        }
        Ok(())
    })?;
    poll::until(Duration::from_secs(5), || console.is_finished());
    ensure!(status.success(), "QEMU ended ({status}): {}", crate::log_tail::read(QEMU_LOG.as_ref(), 10)?);
    Ok(())
}

/// A service's definition has QEMU write the console's file itself, as it must under an earlier runner.
fn console_to_stdout(argument: &str) -> &str {
    if argument == console_device() { "file,id=console,path=/proc/self/fd/1,append=on" } else { argument }
}

/// The kernel kills QEMU with its runner only until QEMU changes its user. One that has outlived a killed runner holds
/// the disks and the ports.
fn end_orphan(folder: &Path) {
    if qmp::execute(folder, "quit").is_ok() {
        poll::until(Duration::from_secs(30), || qmp::connect(folder, qmp::SOCKET).is_err());
    }
}

/// The arguments by which QEMU changes to the service's account, if it has one.
fn user_arguments(program: &str) -> Result<Vec<String>> {
    let Ok(user) = std::env::var(USER_VARIABLE) else { return Ok(Vec::new()) };
    let account =
        Account::lookup(&user)?.with_context(|| format!("the account {user} is gone; run `install` to repair"))?;
    Ok(switch_user_arguments(&Command::new(program).arg("-help").run()?, account.uid, account.gid).into())
}
