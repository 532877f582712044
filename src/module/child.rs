//! A process within a module's limits: a native module, or a program that a WASM module asks for.

use std::io;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::Result;

use super::buffer::OutputBuffer;
use super::job::Job;
use crate::process::{self, Child, Command, Orphans, Stream};

/// In the environment of the process: the kind of its module.
pub const MARK: &str = "KNARR_MODULE";
/// How soon an exit is noticed when something that the process started keeps its pipes open.
const TICK: Duration = Duration::from_millis(10);

/// Starts `command` in a session of its own, with a clean environment and `input` to read. It dies with this process.
pub fn spawn(mut command: Command, job: &Job, input: &[u8]) -> io::Result<Child> {
    let root = job.layout.resolve("/").components().collect::<std::path::PathBuf>();
    command.current_dir(if root.is_dir() { &root } else { Path::new("/") });
    command.env_clear().env("PATH", process::SYSTEM_PATH).env("KNARR_ROOT", &root).env(MARK, &job.kind);
    command.envs(std::env::var_os("HOME").map(|home| ("HOME", home)));
    command.input(input)?.capture(process::Capture::Pipes).supervise(Orphans::Keep)?.standard_umask();
    command.spawn().map_err(|error| error.source)
}

/// Collects the child's output and log until it exits. Past a limit, it is killed with all that it started.
pub fn finish(mut child: Child, job: &Job, output: &OutputBuffer) -> Result<ExitStatus> {
    let watched = watch(&mut child, job, output);
    if watched.is_err() {
        child.kill()?;
    }
    watched
}

fn watch(child: &mut Child, job: &Job, output: &OutputBuffer) -> Result<ExitStatus> {
    let keep = |stream, bytes: &[u8]| if stream == Stream::Stdout { output } else { &job.log }.push(bytes);
    loop {
        // Asked before the pipes are drained, so that the last words of a process are never missed.
        let status = child.try_wait()?;
        while child.read(Duration::ZERO, keep)? {}
        if let Some(status) = status {
            return Ok(status);
        }
        job.time_left()?;
        child.read(TICK, keep)?;
    }
}
