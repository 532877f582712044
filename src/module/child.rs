//! A process within a module's limits: a native module, or a program that a WASM module asks for.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, Mode, memfd_create};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal};

use super::{Capture, Job};

/// How soon an exit is noticed when something that the process started keeps its pipes open.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };

/// Starts `command` in a session of its own, with a clean environment and `input` to read. It dies with this thread.
pub fn spawn(mut command: Command, job: &Job, input: &[u8]) -> io::Result<Child> {
    let root = job.layout.resolve("/").components().collect::<std::path::PathBuf>();
    command.current_dir(if root.is_dir() { &root } else { Path::new("/") });
    command.env_clear().env("PATH", crate::process::SYSTEM_PATH).env("KNARR_ROOT", &root);
    command.envs(std::env::var_os("HOME").map(|home| ("HOME", home)));

    // A file in memory, unlike a pipe, takes any input at once whether or not the process reads it.
    let mut stdin = File::from(memfd_create("knarr-input", MemfdFlags::CLOEXEC)?);
    stdin.write_all(input)?;
    stdin.rewind()?;
    command.stdin(stdin).stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped());

    let parent = process::getpid();
    let detach = move || {
        process::setsid()?;
        process::umask(Mode::from_raw_mode(0o022));
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() == Some(parent) { Ok(()) } else { Err(Errno::SRCH.into()) }
    };
    // SAFETY: between fork and exec, `detach` makes only system calls and does not allocate.
    unsafe { command.pre_exec(detach) }.spawn()
}

/// Collects the child's output and log until it exits. Past a limit, its whole process group is killed.
pub fn finish(mut child: Child, job: &Job, output: &Capture) -> Result<ExitStatus> {
    let watched = watch(&mut child, job, output);
    if watched.is_err() {
        // The group may have gone by itself, and then there is nothing to do.
        let _ = process::kill_process_group(Pid::from_child(&child), Signal::KILL);
        child.wait()?;
    }
    watched
}

fn watch(child: &mut Child, job: &Job, output: &Capture) -> Result<ExitStatus> {
    let mut open = Vec::new();
    let pipes = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)];
    for (pipe, capture) in pipes.into_iter().flatten().zip([output, &job.log]) {
        rustix::io::ioctl_fionbio(&pipe, true)?;
        open.push((PipeReader::from(pipe), capture));
    }
    loop {
        // Asked before the pipes are drained, so that the last words of a process are never missed.
        let status = child.try_wait()?;
        for (mut pipe, capture) in std::mem::take(&mut open) {
            if drain(&mut pipe, capture)? {
                open.push((pipe, capture));
            }
        }
        if let Some(status) = status {
            return Ok(status);
        }
        job.time_left()?;
        let mut waiting: Vec<PollFd> = open.iter().map(|(pipe, _)| PollFd::new(pipe, PollFlags::IN)).collect();
        rustix::io::retry_on_intr(|| poll(&mut waiting, Some(&TICK)))?;
    }
}

/// Reads what is waiting, and says whether more may come.
fn drain(pipe: &mut PipeReader, capture: &Capture) -> Result<bool> {
    let mut buffer = [0; 16 << 10];
    loop {
        match pipe.read(&mut buffer) {
            Ok(0) => return Ok(false),
            Ok(count) => capture.push(&buffer[..count])?,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(true),
            Err(error) => return Err(error.into()),
        }
    }
}
