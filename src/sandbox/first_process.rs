//! The first process of a sandbox, from outside. When it ends, the kernel kills all the others.

use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::process::Signal;
use rustix::thread::UnshareFlags;

use crate::process::{Capture, Command, Stream};
use crate::{event, text};

/// Runs `command` as process 1, and hands `each` every line of its output. It does not outlive this process.
pub fn run(mut command: Command, each: &mut (dyn FnMut(&[u8]) -> Result<()> + Send)) -> Result<()> {
    let work = || {
        // This holds for the children of this thread alone.
        super::namespaces::unshare(UnshareFlags::NEWPID)?;
        let ask = || Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?);
        // SAFETY: the closure makes one system call. `die_with_parent` would look for a parent that it cannot see.
        unsafe { command.pre_exec(ask) };
        let mut child = command.name("the sandbox").capture(Capture::Pipes).spawn()?;
        let (mut lines, mut errors) = (Vec::new(), Vec::new());
        while child.has_open_pipes() {
            event::safe_point()?;
            child.read(Duration::from_millis(100), |stream, bytes| {
                if matches!(stream, Stream::Stdout) { &mut lines } else { &mut errors }.extend_from_slice(bytes);
                Ok(())
            })?;
            while let Some(end) = lines.iter().position(|byte| *byte == b'\n') {
                each(lines.drain(..=end).as_slice())?;
            }
        }
        let status = child.wait()?;
        ensure!(status.success(), "the sandbox failed ({status}): {}", text::last_lines(&errors, 10));
        Ok(())
    };
    std::thread::scope(|scope| scope.spawn(work).join().expect("it does not panic"))
}
