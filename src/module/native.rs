//! Native modules. They run from memory, since a hardened host has no folder that is both writable and executable.

use std::io;

use anyhow::{Result, anyhow, ensure};
use rustix::io::{Errno, FdFlags, fcntl_setfd};

use super::child;
use super::job::Job;
use crate::process::{self, Command};

pub fn run(code: &[u8], job: &Job, request: &[u8]) -> Result<()> {
    let (program, path) = process::in_memory("knarr-module", code)?;
    let mut command = Command::new(path);
    command.arg0(&job.kind);
    // A script's interpreter opens that path again, so this child, and no other, inherits the descriptor.
    // SAFETY: between fork and exec, the closure makes one system call and does not allocate.
    unsafe { command.pre_exec(move || Ok(fcntl_setfd(&program, FdFlags::empty())?)) };

    let child = child::spawn(command, job, request).map_err(|error| explain(code, &error))?;
    let status = child::finish(child, job, &job.output)?;
    ensure!(status.success(), "it ended with {status}");
    Ok(())
}

fn explain(code: &[u8], error: &io::Error) -> anyhow::Error {
    let first_line = code.strip_prefix(b"#!").and_then(|script| script.split(|&byte| byte == b'\n').next());
    match (Errno::from_io_error(error), first_line) {
        (Some(Errno::NOENT), Some(line)) => {
            anyhow!("its interpreter {:?} is not on this machine", String::from_utf8_lossy(line))
        }
        (Some(Errno::NOENT), None) => anyhow!("its dynamic loader is not on this machine: link it statically"),
        (Some(Errno::NOEXEC), _) => anyhow!("it is neither a program for {} nor a #! script", std::env::consts::ARCH),
        _ => anyhow!("it cannot be started: {error}"),
    }
}
