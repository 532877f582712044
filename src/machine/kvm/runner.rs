//! The main process of a virtual machine's service: it turns a stop signal into a press of the power button.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::qemu::{MONITOR, QEMU_LOG};
use crate::event::STOP_ASKED;
use crate::machine::folder::CONSOLE;
use crate::process::Command;

/// While this file is in the machine's folder, a stop does not wait for the guest.
pub(super) const UNPLUG: &str = "unplug";
/// How long a guest may take to shut down.
pub(super) const SHUTDOWN: Duration = Duration::from_secs(180);
const LARGEST_CONSOLE: u64 = 8 << 20;

/// Runs QEMU in the current folder until it ends. Installed services call this in later stubs, so it must stay.
pub fn run_vm(argv: &[String]) -> Result<()> {
    let (program, arguments) = argv.split_first().context("no program to run")?;
    if std::fs::metadata(CONSOLE).is_ok_and(|console| console.len() > LARGEST_CONSOLE) {
        fs_err::rename(CONSOLE, format!("{CONSOLE}.old"))?;
    }
    let log = std::fs::File::create(QEMU_LOG)?;
    let mut command = Command::new(program);
    let mut qemu = command.args(arguments).output_to(log)?.share_process_group().die_with_parent().spawn()?;

    let mut asked: Option<Instant> = None;
    let mut next_press = Instant::now();
    let status = qemu.wait_with(Duration::from_millis(100), |_| {
        if STOP_ASKED.load(Ordering::SeqCst) && Instant::now() >= next_press {
            let out_of_time = asked.get_or_insert_with(Instant::now).elapsed() > SHUTDOWN;
            let order = if out_of_time || std::fs::exists(UNPLUG)? { "quit" } else { "system_powerdown" };
            // A guest that is still booting ignores the button, and a QEMU that is starting has no monitor yet.
            if let Err(error) = monitor(order) {
                eprintln!("QMP {order}: {error:#}");
            }
            next_press = Instant::now() + Duration::from_secs(2);
        }
        Ok(())
    })?;
    ensure!(status.success(), "QEMU ended ({status}): {}", crate::fsx::tail(QEMU_LOG.as_ref(), 10)?);
    Ok(())
}

fn monitor(order: &str) -> Result<()> {
    let mut socket = UnixStream::connect(MONITOR)?;
    socket.set_read_timeout(Some(Duration::from_secs(5)))?;
    write!(socket, "{{\"execute\": \"qmp_capabilities\"}}\n{{\"execute\": \"{order}\"}}\n")?;
    // QEMU drops the commands of a client that leaves before it has answered.
    let answers = BufReader::new(socket).lines().map_while(Result::ok).filter(|line| line.contains("\"return\""));
    ensure!(answers.take(2).count() == 2 || order == "quit", "QEMU does not answer");
    Ok(())
}
