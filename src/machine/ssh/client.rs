//! The system's `ssh`, logging in as root, with the host key that its seed gave it.

use std::io::{ErrorKind, Read, Write};
use std::net::{IpAddr, Shutdown};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::keys::{self, Keys};
use crate::escape::shell;
use crate::link::{Link, Stub};
use crate::machine::transport::{self, Exit, Tunnel};
use crate::process::{self, Command};
use crate::{event, text};

/// Where the stub is kept in the machine. Apps run from `/opt`, so unlike `/run`, `/tmp` or `/var` it is not noexec.
const AGENT_FOLDER: &str = "/opt/.knarr-agent";
/// The exit code of a machine that lacks the stub.
const NO_AGENT: i32 = 86;
/// The exit code of `ssh` for its own failures.
const SSH_FAILED: i32 = 255;
/// How long a login and a short command may take.
const ANSWER: Duration = Duration::from_secs(120);
const RETRY: Duration = Duration::from_secs(2);

const OPTIONS: [&str; 15] = [
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "GlobalKnownHostsFile=/dev/null",
    "UpdateHostKeys=no",
    "CheckHostIP=no",
    "IdentitiesOnly=yes",
    "IdentityAgent=none",
    "PreferredAuthentications=publickey",
    "ClearAllForwardings=yes",
    "ControlPath=none",
    "EscapeChar=none",
    "LogLevel=ERROR",
    "ConnectTimeout=15",
    "ServerAliveInterval=15",
    "ServerAliveCountMax=8",
];

/// No login came about. That may pass: the machine may be booting, or its installer may still run.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct NoLogin(String);

/// What this host lacks to reach a machine, with its remedy.
pub(crate) fn missing_program(machine: &str) -> Option<String> {
    process::find("ssh").is_none().then(|| {
        format!(
            "machine {machine} is reached over SSH, but ssh is not on PATH: install the package openssh-client \
             (openssh-clients on Red Hat)"
        )
    })
}

/// Logs in to one machine.
pub(crate) struct SshClient {
    keys: PathBuf,
    address: String,
    port: u16,
}

impl SshClient {
    /// `machine_folder` is where [`Keys::mint`] has put the keys.
    pub fn new(machine_folder: &Path, address: &str, port: u16) -> Result<Self> {
        let is_name = address.starts_with(|c: char| c.is_ascii_alphanumeric())
            && address.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        ensure!(is_name || address.parse::<IpAddr>().is_ok(), "{address:?} is neither an IP address nor a host name");
        Ok(Self { keys: machine_folder.join(keys::FOLDER), address: address.to_owned(), port })
    }

    /// Starts the stub as the machine's agent, and copies it there first if need be. A failed login is tried again
    /// until `patience` is over, and then is a [`NoLogin`].
    pub fn connect(&self, stub: &Stub, patience: Duration) -> Result<Link> {
        let started = Instant::now();
        transport::poll(RETRY, &mut event::safe_point, |_| match self.try_connect(stub) {
            Err(error) if error.is::<NoLogin>() && started.elapsed() < patience => Ok(None),
            link => link.map(Some),
        })
    }

    /// Logs in once, to see that the machine is reachable.
    pub fn probe(&self) -> Result<()> {
        self.run("true", &[]).map(drop)
    }

    /// Runs a shell script that prints little, and gives what it printed. There is one try.
    pub fn run(&self, script: &str, input: &[u8]) -> Result<String> {
        let (tunnel, mut stream) = Tunnel::start(self.script(script)?)?;
        // If the script or the login fails, the exit code tells more than the broken stream.
        let sent = stream.write_all(input).and_then(|()| stream.shutdown(Shutdown::Write));
        if sent.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            bail!(NoLogin(format!("{self} has stopped taking data")));
        }
        match tunnel.wait(&mut self.deadline())? {
            Exit { code: Some(0), .. } => {
                let mut output = Vec::new();
                stream.read_to_end(&mut output)?;
                Ok(text::printable(&String::from_utf8_lossy(&output)))
            }
            exit => Err(self.failure(exit)),
        }
    }

    /// Deletes the stub from the machine, and the key that lets Knarr in.
    pub fn revoke_access(&self) -> Result<()> {
        let keys = self.keys.parent().map(Keys::load).transpose()?.flatten();
        let key = keys.with_context(|| format!("the keys of {self} are gone"))?.login_line();
        self.run(&format!("rm -rf {AGENT_FOLDER}; sed -i '\\|^{key}$|d' {}", keys::AUTHORIZED), &[]).map(drop)
    }

    fn try_connect(&self, stub: &Stub) -> Result<Link> {
        if let Some(link) = self.start_agent(stub)? {
            return Ok(link);
        }
        // A broken connection looks like the end of the input, so the size is checked.
        let (digest, size) = (stub.digest(), stub.bytes().len());
        let copy = format!(
            "set -e; umask 022; mkdir -p -m 700 {AGENT_FOLDER}; cd {AGENT_FOLDER}; rm -f ./*; cat >new.$$; \
             [ $(wc -c <new.$$) -eq {size} ]; chmod 700 new.$$; sync; mv new.$$ {digest}"
        );
        self.run(&copy, stub.bytes())?;
        self.start_agent(stub)?.ok_or_else(|| anyhow!("{self} does not keep what is copied to {AGENT_FOLDER}"))
    }

    /// `None` if the machine lacks this stub.
    fn start_agent(&self, stub: &Stub) -> Result<Option<Link>> {
        let digest = stub.digest();
        let agent = format!("{AGENT_FOLDER}/{digest}");
        let command =
            self.script(&format!("[ -f {agent} ] || exit {NO_AGENT}; cd /; exec {agent} agent --digest {digest}"))?;
        match transport::link_over_child(command, stub, &mut self.deadline())? {
            Ok(link) => Ok(Some(link)),
            Err(Exit { code: Some(NO_AGENT), .. }) => Ok(None),
            Err(exit @ Exit { code: Some(126), .. }) => Err(self
                .failure(exit)
                .context("the machine cannot run Knarr: it needs this host's architecture, and /opt without noexec")),
            Err(exit) => Err(self.failure(exit)),
        }
    }

    /// The command that runs a shell script on the machine.
    fn script(&self, script: &str) -> Result<Command> {
        ensure!(
            self.keys.is_dir(),
            "the keys of {self} are gone: restore {} from a backup of this host",
            self.keys.display()
        );
        let mut command = self.command();
        // Root's shell need not be a POSIX one, but each takes single quotes.
        command.args(["--", &self.address]).arg(format!("exec sh -c {}", shell::quote(script)));
        Ok(command)
    }

    /// `ssh` expands `%`, `~` and `$` in paths, so it runs in the folder of the keys and gets bare names.
    pub(super) fn command(&self) -> Command {
        let mut command = process::command("ssh");
        command.current_dir(&self.keys).env_clear().env("PATH", process::SYSTEM_PATH);
        command.args(["-F", "/dev/null", "-T", "-l", "root", "-i", keys::CLIENT, "-p", &self.port.to_string()]);
        let pin = [format!("UserKnownHostsFile={}", keys::KNOWN_HOSTS), format!("HostKeyAlias={}", keys::ALIAS)];
        // The machine may have host keys of other kinds too.
        let pinned = std::fs::read_to_string(self.keys.join(keys::KNOWN_HOSTS)).unwrap_or_default();
        let kind = pinned.split(' ').nth(1).map(|kind| format!("HostKeyAlgorithms={kind}"));
        for option in OPTIONS.into_iter().chain(pin.iter().chain(&kind).map(String::as_str)) {
            command.args(["-o", option]);
        }
        command
    }

    fn deadline(&self) -> impl FnMut() -> Result<()> {
        transport::deadline(ANSWER, move || {
            anyhow!(NoLogin(format!("{self} gave no answer in {} s", ANSWER.as_secs())))
        })
    }

    fn failure(&self, Exit { code, stderr: said }: Exit) -> anyhow::Error {
        if let Some(code) = code.filter(|code| *code != SSH_FAILED) {
            return anyhow!("a command on {self} failed with code {code}: {said}");
        }
        anyhow!(NoLogin(if said.contains("Host key verification failed") || said.contains("no matching host key") {
            format!(
                "{self} does not have the host key that Knarr's seed gave the machine: another machine has that \
                 address, cloud-init has not read the seed, or the key was replaced"
            )
        } else if said.contains("Permission denied (") {
            format!(
                "{self} refuses Knarr's key for root: its sshd needs `PermitRootLogin prohibit-password`, and \
                 /root/.ssh/authorized_keys the line that ends in `knarr`"
            )
        } else {
            format!("cannot log in to {self}: {said}")
        }))
    }
}

impl std::fmt::Display for SshClient {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} port {}", self.address, self.port)
    }
}
