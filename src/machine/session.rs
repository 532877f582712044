//! One run of a program that leads into a machine: `ssh` or `podman exec`.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::fs::MemfdFlags;

use crate::{fsx, text};

/// A machine that takes no byte for this long is gone.
const STALL: Duration = Duration::from_secs(120);

/// A running program. It ends with this value.
pub(super) struct Session {
    child: Mutex<Child>,
    complaints: File,
}

impl Session {
    /// Starts the command, and gives the stream that is its standard input and output.
    pub fn start(mut command: Command) -> Result<(Self, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_write_timeout(Some(STALL))?;
        let complaints = File::from(rustix::fs::memfd_create("errors", MemfdFlags::CLOEXEC)?);
        command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        let child = command
            .stderr(complaints.try_clone()?)
            .spawn()
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok((Self { child: Mutex::new(child), complaints }, ours))
    }

    /// Waits for its exit code for as long as `go_on` allows.
    pub fn wait(&self, go_on: &mut dyn FnMut() -> Result<()>) -> Result<Option<i32>> {
        loop {
            if let Some(status) = self.child.lock().expect("no panic under this lock").try_wait()? {
                return Ok(status.code());
            }
            go_on()?;
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// The end of what the program wrote to standard error.
    pub fn complaints(&self) -> String {
        let path = format!("/proc/self/fd/{}", self.complaints.as_raw_fd());
        text::printable(&fsx::tail(path.as_ref(), 5).unwrap_or_default())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Ok(child) = self.child.get_mut() {
            // It may have ended by itself.
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
