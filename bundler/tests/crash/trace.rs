//! A command under strace, which pauses it after chosen system calls.

use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::support::{Outcome, wait_until};

const PAUSED: &str = "--- stopped by SIGSTOP ---";

pub struct Traced {
    strace: Child,
    trace: NamedTempFile,
    output: NamedTempFile,
    pauses: usize,
}

impl Traced {
    /// Traces `calls`, with each of `injections` as the value of an `-e inject=`. `signal=STOP` makes a pause.
    pub fn start(command: &Command, calls: &str, injections: &[String]) -> Self {
        let [trace, output] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let mut strace = Command::new("strace");
        strace.args(["-y", "-e", &format!("trace={calls}"), "-o"]).arg(trace.path());
        strace.args(injections.iter().map(|injection| format!("--inject={injection}")));
        strace.arg(command.get_program()).args(command.get_args());
        let log = output.reopen().unwrap();
        let strace = strace.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        Self { strace, trace, output, pauses: 0 }
    }

    /// Lets it run until it pauses again, and gives the call that it has just made. `None` once it has ended.
    pub fn next_pause(&mut self) -> Option<String> {
        if self.pauses > 0 {
            self.signal(Signal::CONT);
        }
        let mut call = None;
        wait_until("the installer pauses or ends", || {
            let trace = std::fs::read_to_string(&self.trace).unwrap();
            if let Some((at, _)) = trace.match_indices(PAUSED).nth(self.pauses) {
                call = trace[..at].lines().rfind(|line| !line.starts_with("---")).map(str::to_owned);
            }
            call.is_some() || self.strace.try_wait().unwrap().is_some()
        });
        self.pauses += usize::from(call.is_some());
        call
    }

    /// Lets it run to its end.
    pub fn finish(mut self) -> Outcome {
        while self.next_pause().is_some() {}
        let stderr = std::fs::read_to_string(&self.output).unwrap();
        Outcome { code: self.strace.wait().unwrap().code(), stdout: String::new(), stderr }
    }

    fn signal(&mut self, signal: Signal) {
        if self.strace.try_wait().unwrap().is_none() {
            let children = format!("/proc/{0}/task/{0}/children", self.strace.id());
            std::fs::read_to_string(children).unwrap_or_default().split_whitespace().for_each(|id| send(id, signal));
        }
    }
}

impl Drop for Traced {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        self.strace.wait().unwrap();
    }
}

/// Signals a process, which may have ended meanwhile.
pub fn send(id: &str, signal: Signal) {
    let sent = kill_process(Pid::from_raw(id.parse().unwrap()).unwrap(), signal);
    assert!(matches!(sent, Ok(()) | Err(rustix::io::Errno::SRCH)), "cannot signal {id}: {sent:?}");
}
