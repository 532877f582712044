//! Getting a link to a machine's agent, over a socket or over a program such as `ssh` or `podman exec`.

use std::any::Any;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::link::{Link, LinkLost, Stub};
use crate::process::{Capture, Child, Command};
use crate::{event, text};

/// A machine that takes no byte for this long is gone.
const STALL: Duration = Duration::from_secs(120);

/// Is asked again and again during a wait, and ends that with an error.
pub(super) type GoOn<'a> = &'a mut dyn FnMut() -> Result<()>;

/// Ends a wait when the operator stops the run, and with `error` once `limit` is over.
pub(super) fn deadline(limit: Duration, error: impl Fn() -> anyhow::Error) -> impl FnMut() -> Result<()> {
    let started = Instant::now();
    move || {
        event::safe_point()?;
        if started.elapsed() < limit { Ok(()) } else { Err(error()) }
    }
}

/// Repeats `attempt`, with a pause in between, until it gives something or `go_on` ends the wait.
pub(super) fn poll<T>(pause: Duration, go_on: GoOn, mut attempt: impl FnMut(GoOn) -> Result<Option<T>>) -> Result<T> {
    loop {
        if let Some(done) = attempt(go_on)? {
            return Ok(done);
        }
        std::thread::sleep(pause);
        go_on()?;
    }
}

/// Greets the agent at the other end of `stream`. The link keeps `held` alive. `None` if the stream ends first.
pub(super) fn link_over_stream(
    stream: UnixStream,
    held: impl Any + Send + Sync,
    stub: &Stub,
    go_on: GoOn,
) -> Result<Option<Link>> {
    match Link::open((stream.try_clone()?.into(), stream.into()), Box::new(held), stub, go_on) {
        Err(error) if error.is::<LinkLost>() => Ok(None),
        link => link.map(Some),
    }
}

/// Runs a program that starts the agent, and greets that after sending `first`. If the program ends before that, this gives
/// how it ended.
pub(super) fn link_over_child(command: Command, first: &[u8], stub: &Stub, go_on: GoOn) -> Result<Result<Link, Exit>> {
    let (tunnel, mut stream) = Tunnel::start(command)?;
    // If this fails, so does the greeting.
    drop(std::io::Write::write_all(&mut stream, first));
    let tunnel = Arc::new(tunnel);
    Ok(match link_over_stream(stream, tunnel.clone(), stub, go_on)? {
        Some(link) => Ok(link),
        None => Err(tunnel.wait(go_on)?),
    })
}

/// How a tunnel's program has ended.
pub(super) struct Exit {
    pub code: Option<i32>,
    /// The last lines of its standard error.
    pub stderr: String,
}

/// A running program that leads into a machine. It ends with this value.
pub(super) struct Tunnel(Mutex<Child>);

impl Tunnel {
    /// Starts the command, and gives the stream that is its standard input and output.
    pub fn start(mut command: Command) -> Result<(Self, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_write_timeout(Some(STALL))?;
        command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        Ok((Self(Mutex::new(command.capture(Capture::ErrorLog).spawn()?)), ours))
    }

    /// Waits for its end for as long as `go_on` allows.
    pub fn wait(&self, go_on: GoOn) -> Result<Exit> {
        let mut child = self.0.lock().expect("no panic under this lock");
        let status = child.wait_with(Duration::from_millis(20), |_| go_on())?;
        Ok(Exit { code: status.code(), stderr: text::printable(&child.tail(5, 1 << 20)?) })
    }
}
