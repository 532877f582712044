//! How a program is to be run.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, PipeWriter, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Output, Stdio};
use std::time::Duration;

use anyhow::Result;
use rustix::fs::{MemfdFlags, Mode};
use rustix::process::Signal;

use super::child::{self, Child, Stream};
use super::program::find;
use super::reaper::{self, Orphans};

/// A program with its arguments and surroundings.
///
/// Unless told otherwise, it has no input and leads a process group of its own, so that Ctrl-C reaches Knarr alone and
/// Knarr picks the moment to stop.
pub struct Command {
    inner: std::process::Command,
    name: String,
    group: Group,
    capture: Option<Capture>,
    timeout: Option<Duration>,
    /// Its reaper, if it has one, lets it live for as long as this is open.
    lifeline: Option<PipeWriter>,
}

#[derive(Clone, Copy, PartialEq)]
enum Group {
    Own,
    Session,
    Parent,
}

/// How a [`Child`] keeps what its program prints.
#[derive(Clone, Copy)]
pub enum Capture {
    /// A pipe for each output, for [`Child::read`].
    Pipes,
    /// One pipe for both, which keeps their order. All of it is read as `Stream::Stdout`.
    MergedPipe,
    /// Both in a file in memory, for [`Child::tail`]. Unlike a pipe, it does no harm in the hands of a daemon.
    Log,
    /// As [`Self::Log`], for standard error alone.
    ErrorLog,
}

/// A program could not be started.
#[derive(Debug, thiserror::Error)]
#[error("cannot run {name}")]
pub struct SpawnError {
    name: String,
    /// The system's reason.
    pub source: io::Error,
}

/// A command for `program` as [`find`] locates it.
pub fn command(program: &str) -> Command {
    Command::new(find(program).unwrap_or_else(|| program.into()))
}

/// Methods that are those of the standard library's builder.
macro_rules! forward {
    ($($method:ident($($name:ident: $type:ty),*);)*) => {$(
        #[doc = concat!("As [`std::process::Command::", stringify!($method), "`].")]
        pub fn $method(&mut self, $($name: $type),*) -> &mut Self {
            self.inner.$method($($name),*);
            self
        }
    )*};
}

impl Command {
    /// A command for a path, or for a name on the `PATH` that the program itself gets.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        #[expect(clippy::disallowed_methods, reason = "this is the one place")]
        let mut inner = std::process::Command::new(&program);
        inner.stdin(Stdio::null());
        let name = program.as_ref().display().to_string();
        Self { inner, name, group: Group::Own, capture: None, timeout: None, lifeline: None }
    }

    forward! {
        arg(arg: impl AsRef<OsStr>);
        args(args: impl IntoIterator<Item = impl AsRef<OsStr>>);
        env(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>);
        envs(variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>);
        env_remove(name: impl AsRef<OsStr>);
        env_clear();
        current_dir(folder: impl AsRef<Path>);
        stdin(from: impl Into<Stdio>);
        stdout(to: impl Into<Stdio>);
        stderr(to: impl Into<Stdio>);
    }

    /// What the program takes to be its own name.
    pub fn arg0(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.inner.arg0(name);
        self
    }

    /// What errors call it, in place of its path.
    pub fn name(&mut self, name: impl Into<String>) -> &mut Self {
        self.name = name.into();
        self
    }

    /// Gives it `bytes` to read. A file in memory, unlike a pipe, takes them at once whether or not they are read.
    pub fn input(&mut self, bytes: &[u8]) -> io::Result<&mut Self> {
        Ok(self.stdin(memory_file_with(bytes)?))
    }

    /// Sends both its outputs to `file`.
    pub fn output_to(&mut self, file: File) -> io::Result<&mut Self> {
        Ok(self.stdout(file.try_clone()?).stderr(file))
    }

    /// Has the [`Child`] keep its output.
    pub fn capture(&mut self, capture: Capture) -> &mut Self {
        self.capture = Some(capture);
        self
    }

    /// After this long, waiting for it kills it and fails.
    pub fn timeout(&mut self, limit: Duration) -> &mut Self {
        self.timeout = Some(limit);
        self
    }

    /// Leaves it in this process's group, where it gets the same signals from a terminal.
    pub fn share_process_group(&mut self) -> &mut Self {
        self.group = Group::Parent;
        self
    }

    /// Starts it in a session of its own, with no terminal. [`Child::kill`] then kills its whole process group.
    pub fn new_session(&mut self) -> &mut Self {
        self.group = Group::Session;
        // SAFETY: one system call.
        unsafe { self.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) }
    }

    /// Gives it the umask 022, whatever the operator's is.
    pub fn standard_umask(&mut self) -> &mut Self {
        let set = || {
            rustix::process::umask(Mode::from_raw_mode(0o022));
            Ok(())
        };
        // SAFETY: one system call.
        unsafe { self.pre_exec(set) }
    }

    /// Has the kernel kill it when the thread that starts it ends.
    pub fn die_with_parent(&mut self) -> &mut Self {
        self.on_parent_death(Signal::KILL)
    }

    /// Has the kernel ask it to end when the thread that starts it ends.
    pub fn stop_with_parent(&mut self) -> &mut Self {
        self.on_parent_death(Signal::TERM)
    }

    /// Starts it in a session of its own, below a process that kills it and all its descendants when it is killed, when
    /// it times out, and when this process ends in any way. Call this before any step that changes its user, and start
    /// it only once.
    pub fn supervise(&mut self, orphans: Orphans) -> io::Result<&mut Self> {
        let (theirs, ours) = io::pipe()?;
        self.lifeline = Some(ours);
        // SAFETY: the step runs between fork and exec, makes system calls only, and allocates nothing.
        Ok(unsafe { self.pre_exec(move || reaper::fork(theirs.as_fd(), orphans)) })
    }

    fn on_parent_death(&mut self, signal: Signal) -> &mut Self {
        let parent = self.lifeline.is_none().then(rustix::process::getpid);
        let ask = move || {
            rustix::process::set_parent_process_death_signal(Some(signal))?;
            let orphaned = parent.is_some() && rustix::process::getppid() != parent;
            if orphaned { Err(rustix::io::Errno::SRCH.into()) } else { Ok(()) }
        };
        // SAFETY: the closure makes system calls only, and allocates nothing.
        unsafe { self.pre_exec(ask) }
    }

    /// Keeps this process's open files and ignored signals from whatever it leaves running.
    pub fn isolate(&mut self) -> Result<&mut Self> {
        let open = crate::fsx::entries("/proc/self/fd".as_ref())?;
        let open: Vec<i32> = open.iter().filter_map(|path| path.file_name()?.to_str()?.parse().ok()).collect();
        let reset = move || {
            // SAFETY: neither call takes a pointer. A number that is no open file or no catchable signal is refused.
            unsafe {
                for &fd in open.iter().filter(|&&fd| fd > 2) {
                    libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
                }
                for signal in 1..32 {
                    libc::signal(signal, libc::SIG_DFL);
                }
            }
            Ok(())
        };
        // SAFETY: the closure makes system calls only, and allocates nothing.
        Ok(unsafe { self.pre_exec(reset) })
    }

    /// Runs `step` in the child before its program, after the steps that earlier calls have added.
    ///
    /// # Safety
    ///
    /// It runs between fork and exec, so it may make system calls, but must not allocate or take a lock.
    pub unsafe fn pre_exec(&mut self, step: impl FnMut() -> io::Result<()> + Send + Sync + 'static) -> &mut Self {
        // SAFETY: the caller's promise is the one that this asks for.
        unsafe { self.inner.pre_exec(step) };
        self
    }

    /// Starts it. An output that is neither captured nor sent elsewhere is this process's own.
    pub fn spawn(&mut self) -> Result<Child, SpawnError> {
        self.start().map_err(|source| SpawnError { name: self.name.clone(), source })
    }

    fn start(&mut self) -> io::Result<Child> {
        let (mut pipes, mut log) = (Vec::new(), None);
        let mut pipe = |stream| {
            let (ours, theirs) = io::pipe()?;
            // A program of another user can then open it again as `/dev/stdout`.
            let _ = rustix::fs::fchmod(&theirs, Mode::from_raw_mode(0o622));
            pipes.push((stream, ours));
            io::Result::Ok(File::from(OwnedFd::from(theirs)))
        };
        match self.capture {
            None => &mut *self,
            Some(Capture::Pipes) => self.stdout(pipe(Stream::Stdout)?).stderr(pipe(Stream::Stderr)?),
            Some(Capture::MergedPipe) => self.output_to(pipe(Stream::Stdout)?)?,
            Some(Capture::Log) => self.output_to(log.insert(memory_file("knarr-output")?).try_clone()?)?,
            Some(Capture::ErrorLog) => self.stderr(log.insert(memory_file("knarr-errors")?).try_clone()?),
        };
        if self.group == Group::Own {
            self.inner.process_group(0);
        }
        if self.lifeline.is_some() {
            // Someone may kill the reaper itself. This step comes last, since a change of user undoes it.
            self.die_with_parent();
        }
        let process = self.inner.spawn();
        if !pipes.is_empty() {
            // A pipe ends only once this process has let go of the writing end too.
            self.stdout(Stdio::null()).stderr(Stdio::null());
        }
        let (name, leads_session) = (self.name.clone(), self.group == Group::Session);
        Ok(Child::new(process?, name, leads_session, self.timeout, pipes, log, self.lifeline.take()))
    }

    /// Runs it to its end, whatever its status. Of its standard error, only the end is kept. If this process ends
    /// first, the program is asked to end too.
    pub fn output(&mut self) -> Result<Output> {
        self.stop_with_parent().capture(Capture::Pipes).spawn()?.output()
    }

    /// Runs it to its end and returns its standard output. A failure carries the end of its standard error.
    pub fn run(&mut self) -> Result<String> {
        let output = self.output()?;
        child::check(&self.name, output.status, &output.stderr)?;
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Whether it can be run, and ends with success.
    pub fn succeeds(&mut self) -> bool {
        self.output().is_ok_and(|output| output.status.success())
    }

    /// Runs a program that may leave a daemon behind, and may explain a failure on either output.
    pub fn run_isolated(&mut self) -> Result<()> {
        self.isolate()?.capture(Capture::Log).spawn()?.finish()
    }

    /// Replaces this process by the program, which keeps its input and its group. It returns only if that fails.
    pub fn exec(&mut self) -> io::Error {
        self.inner.stdin(Stdio::inherit()).exec()
    }
}

fn memory_file(name: &str) -> io::Result<File> {
    Ok(rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC)?.into())
}

/// A file in memory that holds `bytes`, to be read from its start.
pub fn memory_file_with(bytes: &[u8]) -> io::Result<File> {
    let mut file = memory_file("knarr-input")?;
    file.write_all(bytes)?;
    file.rewind().map(|()| file)
}
