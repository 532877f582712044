//! The process that takes a service's output into its log, under a manager that keeps no log itself.
//!
//! It is a copy of the stub, since a machine has no `NAME-ctl` and the host's may be of an earlier Knarr. It is no child
//! of the service, and lives until nothing holds its pipe.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::kept::Writer;
use crate::fsx;
use crate::layout::Layout;
use crate::process::{self, Command};

/// The stub's command for [`serve`].
pub const WRITE_LOG: &str = "write-log";
/// The stub's command for [`run_logged`].
pub const RUN_LOGGED: &str = "run-logged";

/// It lies among the apps' software, since a hardened host runs nothing from `/var`.
pub fn program(layout: &Layout) -> PathBuf {
    layout.software_dir("knarr").join("log-writer")
}

pub fn is_installed(layout: &Layout) -> bool {
    process::is_executable(&program(layout))
}

pub fn install(layout: &Layout, stub: &[u8]) -> Result<()> {
    if is_installed(layout) && std::fs::read(program(layout)).is_ok_and(|installed| installed == stub) {
        return Ok(());
    }
    fsx::write(&program(layout), 0o755, stub).context("cannot install the program that writes the apps' logs")?;
    crate::hardening::admit(layout, &program(layout))
}

pub fn remove(layout: &Layout) -> Result<()> {
    let program = program(layout);
    [&fsx::draft_of(&program), &program].into_iter().try_for_each(|file| fsx::remove(file))?;
    program.parent().into_iter().for_each(fsx::remove_if_empty);
    Ok(())
}

/// Starts a writer from a `command` for the program, and gives the pipe that leads to it.
pub fn start(command: &mut Command, log: &Path) -> Result<File> {
    let (output, input) = std::io::pipe()?;
    command.arg(WRITE_LOG).arg(log).env_clear().stdin(output);
    command.output_to(File::create("/dev/null")?)?.isolate()?.spawn()?.finish()?;
    Ok(OwnedFd::from(input).into())
}

/// Goes into the background, and writes standard input to `log`. The process must have one thread.
pub fn serve(log: &Path) -> Result<()> {
    let mut writer = Writer::new(std::path::absolute(log)?);
    // It is tried again with every line.
    let _ = writer.attach();
    // SAFETY: no call takes a pointer, and with one thread the child of a fork can go on as its parent would.
    unsafe {
        // At shutdown every process is asked to end at once, and the service has yet to say its last words.
        for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
            libc::signal(signal, libc::SIG_IGN);
        }
        anyhow::ensure!(libc::daemon(0, 1) == 0, std::io::Error::last_os_error());
    }
    writer.copy(std::io::stdin());
    Ok(())
}

/// Becomes the program `argv`, with both its outputs going to a writer of `log`, or as they are if none can start.
pub fn run_logged(log: &Path, argv: &[OsString]) -> Result<()> {
    let (program, arguments) = argv.split_first().context("no program to run")?;
    let mut command = Command::new(program);
    if let Ok(pipe) = start(&mut Command::new(std::env::current_exe()?), log) {
        command.output_to(pipe)?;
    }
    Err(command.args(arguments).exec()).with_context(|| format!("cannot run {}", program.display()))
}
