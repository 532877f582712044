//! A program that runs.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::process::{ExitStatus, Output};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal};

use crate::text;

/// How much of a program's output an error carries.
const ERROR_LINES: usize = 20;
const ERROR_BYTES: usize = 64 << 10;
/// How often a wait looks at the timeout.
const TICK: Duration = Duration::from_millis(10);

static ABANDONED: AtomicBool = AtomicBool::new(false);

/// Says whether the run for which this process works is gone. While it is, a program with a timeout has no time left.
pub fn set_abandoned(abandoned: bool) {
    ABANDONED.store(abandoned, Ordering::SeqCst);
}

pub(crate) fn is_abandoned() -> bool {
    ABANDONED.load(Ordering::SeqCst)
}

/// One of a program's two outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// A program that was started. If it still runs when this is dropped, it is killed and reaped, unless it was detached.
pub struct Child {
    process: std::process::Child,
    name: String,
    leads_session: bool,
    started: Instant,
    timeout: Option<Duration>,
    /// Those that have not ended.
    pipes: Vec<(Stream, PipeReader)>,
    log: Option<File>,
    /// Where `process` is a reaper: closing this has it kill all below it.
    lifeline: Option<PipeWriter>,
    detached: bool,
}

impl Child {
    pub(super) fn new(
        process: std::process::Child,
        name: String,
        leads_session: bool,
        timeout: Option<Duration>,
        pipes: Vec<(Stream, PipeReader)>,
        log: Option<File>,
        lifeline: Option<PipeWriter>,
    ) -> Self {
        Self { process, name, leads_session, started: Instant::now(), timeout, pipes, log, lifeline, detached: false }
    }

    /// Its process number.
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.process)
    }

    /// Its status, if it has ended.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.process.try_wait()
    }

    /// Waits for its end, within its timeout.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        if self.timeout.is_some() { self.wait_with(TICK, |_| Ok(())) } else { Ok(self.process.wait()?) }
    }

    /// [`Self::wait`], calling `tick` at this interval. An error from that ends the wait, and not the program.
    pub fn wait_with(
        &mut self,
        interval: Duration,
        mut tick: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<ExitStatus> {
        loop {
            if let Some(status) = self.try_wait()? {
                return Ok(status);
            }
            self.enforce_timeout()?;
            tick(self)?;
            self.await_exit(interval)?;
        }
    }

    /// Waits for at most `patience`. A kernel before 5.3 has no handle for a process, and there it waits that long.
    fn await_exit(&self, patience: Duration) -> Result<()> {
        if !patience.is_zero() {
            let handle = rustix::process::pidfd_open(self.pid(), PidfdFlags::empty()).ok();
            await_input(&mut Vec::from_iter(handle.iter().map(|it| PollFd::new(it, PollFlags::IN))), patience)?;
        }
        Ok(())
    }

    /// [`Self::wait`], which also gives the last `bytes` bytes from the captured pipes, and holds little more than those.
    pub fn wait_with_tail(&mut self, bytes: usize) -> (Result<ExitStatus>, Vec<u8>) {
        let mut tail = Vec::new();
        let mut keep = |_, more: &[u8]| {
            tail.extend_from_slice(more);
            if tail.len() > 2 * bytes {
                tail.drain(..tail.len() - bytes);
            }
            Ok(())
        };
        let status = self.wait_with(Duration::ZERO, |child| {
            if child.has_open_pipes() { child.read(TICK, &mut keep).map(drop) } else { child.await_exit(TICK) }
        });
        // A pipe holds at most 1 MiB. An orphan may go on writing for ever.
        let _ = (0..64).all(|_| self.read(Duration::ZERO, &mut keep).unwrap_or(false));
        tail.drain(..tail.len().saturating_sub(bytes));
        (status, tail)
    }

    /// Waits for its success. A failure carries the end of its log.
    pub fn finish(&mut self) -> Result<()> {
        let status = self.wait()?;
        check(&self.name, status, self.tail(ERROR_LINES, ERROR_BYTES)?.as_bytes())
    }

    fn enforce_timeout(&mut self) -> Result<()> {
        if self.timeout.is_some() && is_abandoned() {
            self.kill()?;
            bail!("{} was killed, since the run that started it is gone", self.name);
        }
        let Some(limit) = self.timeout.filter(|limit| self.started.elapsed() >= *limit) else { return Ok(()) };
        self.kill()?;
        bail!("{} did not end within {} s", self.name, limit.as_secs())
    }

    /// Sends it a signal, unless it has ended.
    pub fn signal(&mut self, signal: Signal) -> io::Result<()> {
        if self.try_wait()?.is_none() {
            rustix::process::kill_process(Pid::from_child(&self.process), signal)?;
        }
        Ok(())
    }

    /// Kills and reaps it. If it leads a session, its process group goes too, also after its own end. If it is
    /// supervised, all its descendants go.
    pub fn kill(&mut self) -> io::Result<ExitStatus> {
        if self.lifeline.take().is_some() {
            return self.process.wait();
        }
        if self.leads_session {
            // The group may have ended by itself.
            let _ = rustix::process::kill_process_group(Pid::from_child(&self.process), Signal::KILL);
        }
        self.process.kill()?;
        self.process.wait()
    }

    /// Lets it run on.
    pub fn detach(mut self) {
        self.detached = true;
    }

    /// This process's ends of the input, output and error that were given as `Stdio::piped()`.
    pub fn take_stdio(&mut self) -> [Option<File>; 3] {
        let std::process::Child { stdin, stdout, stderr, .. } = &mut self.process;
        [stdin.take().map(OwnedFd::from), stdout.take().map(OwnedFd::from), stderr.take().map(OwnedFd::from)]
            .map(|pipe| pipe.map(File::from))
    }

    /// Whether a captured pipe may have more to read.
    pub fn has_open_pipes(&self) -> bool {
        !self.pipes.is_empty()
    }

    /// Waits up to `patience` for output in the captured pipes, and hands it to `each`. Says whether there was any.
    pub fn read(&mut self, patience: Duration, mut each: impl FnMut(Stream, &[u8]) -> Result<()>) -> Result<bool> {
        let mut polled: Vec<PollFd> = self.pipes.iter().map(|(_, pipe)| PollFd::new(pipe, PollFlags::IN)).collect();
        await_input(&mut polled, patience)?;
        let ready: Vec<usize> = (0..polled.len()).filter(|&at| !polled[at].revents().is_empty()).collect();
        let (mut buffer, mut any) = ([0; 16 << 10], false);
        for at in ready.into_iter().rev() {
            let (stream, pipe) = &mut self.pipes[at];
            match pipe.read(&mut buffer)? {
                0 => drop(self.pipes.remove(at)),
                count => {
                    any = true;
                    each(*stream, &buffer[..count])?;
                }
            }
        }
        Ok(any)
    }

    /// Reads the captured pipes to their ends, and waits.
    pub(super) fn output(mut self) -> Result<Output> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        while self.has_open_pipes() {
            self.enforce_timeout()?;
            self.read(10 * TICK, |stream, bytes| {
                if stream == Stream::Stdout { &mut stdout } else { &mut stderr }.extend_from_slice(bytes);
                Ok(())
            })?;
            stderr.drain(..stderr.len().saturating_sub(ERROR_BYTES));
        }
        Ok(Output { status: self.wait()?, stdout, stderr })
    }

    /// The last `lines` lines within the last `bytes` bytes of its captured log.
    pub fn tail(&self, lines: usize, bytes: usize) -> io::Result<String> {
        let Some(log) = &self.log else { return Ok(String::new()) };
        let length = log.metadata()?.len();
        let mut end = vec![0; length.min(bytes as u64) as usize];
        // The file's position is the program's too, so it must not move.
        let start = length - end.len() as u64;
        let count = log.read_at(&mut end, start)?;
        Ok(text::last_lines(&end[..count], lines))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.detached && matches!(self.try_wait(), Ok(None)) {
            // Nothing more can be done about one that cannot be killed.
            let _ = self.kill();
        }
    }
}

fn await_input(files: &mut [PollFd], patience: Duration) -> Result<()> {
    let patience = Timespec::try_from(patience)?;
    Ok(rustix::io::retry_on_intr(|| poll(files, Some(&patience))).map(drop)?)
}

pub(super) fn check(name: &str, status: ExitStatus, printed: &[u8]) -> Result<()> {
    let printed = text::last_lines(printed, ERROR_LINES);
    ensure!(status.success(), "{name} failed ({status}){}{printed}", if printed.is_empty() { "" } else { ": " });
    Ok(())
}
