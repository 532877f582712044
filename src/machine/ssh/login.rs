//! Running scripts and the agent as root at the other end of `ssh`, whoever logs in.

use std::fmt::Display;
use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

use crate::link::{Link, Stub};
use crate::machine::transport::{self, Exit, Tunnel};
use crate::process::{self, Command};
use crate::{event, text};

/// Where the stub is kept in the machine. Apps run from `/opt`, so unlike `/run`, `/tmp` or `/var` it is not noexec.
pub(super) const AGENT_FOLDER: &str = "/opt/.knarr-agent";
/// The exit code of a machine that lacks the stub.
const NO_AGENT: i32 = 86;
/// The exit code of `ssh` for its own failures.
pub(super) const SSH_FAILED: i32 = 255;
/// How long a login and a short command may take.
const ANSWER: Duration = Duration::from_secs(120);
const RETRY: Duration = Duration::from_secs(2);

/// What every login needs, whatever a configuration says.
pub(super) const OPTIONS: [&str; 9] = [
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "UpdateHostKeys=no",
    "ClearAllForwardings=yes",
    "EscapeChar=none",
    // With less, a failure to agree on a kind of key says nothing.
    "LogLevel=INFO",
    "ConnectTimeout=15",
    "ServerAliveInterval=15",
    "ServerAliveCountMax=8",
];

/// No login came about. That may pass: the machine may be booting, or its installer may still run.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct NoLogin(pub(super) String);

/// What this host lacks to reach a machine, with its remedy.
pub(crate) fn missing_program(machine: &str) -> Option<String> {
    process::find("ssh").is_none().then(|| {
        format!(
            "machine {machine} is reached over SSH, but ssh is not on PATH: install the package openssh-client \
             (openssh-clients on Red Hat)"
        )
    })
}

/// A way to log in to one machine.
pub(crate) trait Login: Display {
    /// The command that runs a shell script there as root, with what it must be sent before the script's own input.
    fn script(&self, script: &str) -> Result<(Command, Vec<u8>)>;

    /// Why such a command has failed, if that was before the script.
    fn explain(&self, code: i32, stderr: &str) -> Option<NoLogin>;

    /// Logs in once, to see that the machine is reachable.
    fn probe(&self) -> Result<()> {
        self.run("true", &[]).map(drop)
    }

    /// Runs a shell script that prints little, and gives what it printed. There is one try.
    fn run(&self, script: &str, input: &[u8]) -> Result<String> {
        let (command, first) = self.script(script)?;
        let (tunnel, mut stream) = Tunnel::start(command)?;
        // If the script or the login fails, the exit code tells more than the broken stream.
        let sent = stream
            .write_all(&first)
            .and_then(|()| stream.write_all(input))
            .and_then(|()| stream.shutdown(Shutdown::Write));
        if sent.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            bail!(NoLogin(format!("{self} has stopped taking data")));
        }
        match tunnel.wait(&mut deadline(self))? {
            Exit { code: Some(0), .. } => {
                let mut output = Vec::new();
                stream.read_to_end(&mut output)?;
                Ok(text::printable(&String::from_utf8_lossy(&output)))
            }
            exit => Err(failure(self, exit)),
        }
    }

    /// Starts the stub as the machine's agent, and copies it there first if need be. A failed login is tried again
    /// until `patience` is over, and then is a [`NoLogin`].
    ///
    /// An agent whose link has dropped may not know that, and still be at work. So one that is to make a change has a
    /// `turn`, and first ends the agent that had the same.
    fn connect(&self, stub: &Stub, patience: Duration, turn: Option<&str>) -> Result<Link> {
        let started = Instant::now();
        transport::poll(RETRY, &mut event::safe_point, |_| match try_connect(self, stub, turn) {
            Err(error) if error.is::<NoLogin>() && started.elapsed() < patience => Ok(None),
            link => link.map(Some),
        })
    }
}

fn try_connect(login: &(impl Login + ?Sized), stub: &Stub, turn: Option<&str>) -> Result<Link> {
    if let Some(link) = start_agent(login, stub, turn)? {
        return Ok(link);
    }
    // A broken connection looks like the end of the input, so the size is checked.
    let (digest, size) = (stub.digest(), stub.bytes().len());
    let copy = format!(
        "set -e; umask 022; mkdir -p -m 700 {AGENT_FOLDER}; cd {AGENT_FOLDER}; rm -f ./*; cat >new.$$; \
         [ $(wc -c <new.$$) -eq {size} ]; chmod 700 new.$$; sync; mv new.$$ {digest}"
    );
    login.run(&copy, stub.bytes())?;
    start_agent(login, stub, turn)?.ok_or_else(|| anyhow!("{login} does not keep what is copied to {AGENT_FOLDER}"))
}

/// `None` if the machine lacks this stub.
fn start_agent(login: &(impl Login + ?Sized), stub: &Stub, turn: Option<&str>) -> Result<Option<Link>> {
    let digest = stub.digest();
    let agent = format!("{AGENT_FOLDER}/{digest}");
    let take = |turn: &str| {
        format!(
            "last=$(cat {AGENT_FOLDER}/.{turn} 2>/dev/null); \
             while readlink \"/proc/${{last:-0}}/exe\" | grep -q ^{AGENT_FOLDER}/; do kill -9 $last; sleep 1; done; \
             echo $$ >{AGENT_FOLDER}/.{turn};"
        )
    };
    let take = turn.map(take).unwrap_or_default();
    let (command, first) = login
        .script(&format!("[ -f {agent} ] || exit {NO_AGENT}; {take} cd /; exec {agent} agent --digest {digest}"))?;
    match transport::link_over_child(command, &first, stub, &mut deadline(login))? {
        Ok(link) => Ok(Some(link)),
        Err(Exit { code: Some(NO_AGENT), .. }) => Ok(None),
        Err(exit @ Exit { code: Some(126), .. }) => Err(failure(login, exit)
            .context("the machine cannot run Knarr: it needs this host's architecture, and /opt without noexec")),
        Err(exit) => Err(failure(login, exit)),
    }
}

fn deadline(login: &(impl Login + ?Sized)) -> impl FnMut() -> Result<()> {
    transport::deadline(ANSWER, move || anyhow!(NoLogin(format!("{login} gave no answer in {} s", ANSWER.as_secs()))))
}

fn failure(login: &(impl Login + ?Sized), Exit { code, stderr }: Exit) -> anyhow::Error {
    let code = code.unwrap_or(SSH_FAILED);
    match login.explain(code, &stderr) {
        Some(refusal) => refusal.into(),
        None if code == SSH_FAILED => NoLogin(format!("cannot log in to {login}: {stderr}")).into(),
        None => anyhow!("a command on {login} failed with code {code}: {stderr}"),
    }
}
