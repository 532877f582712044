//! The system's `ssh`, logging in as root, with the host key that its seed gave it.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::keys::{self, Keys};
use super::login::{self, AGENT_FOLDER, Login, NoLogin, SSH_FAILED};
use crate::escape::shell;
use crate::process::{self, Command};

const OPTIONS: [&str; 6] = [
    "GlobalKnownHostsFile=/dev/null",
    "CheckHostIP=no",
    "IdentitiesOnly=yes",
    "IdentityAgent=none",
    "PreferredAuthentications=publickey",
    "ControlPath=none",
];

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

    /// Deletes the stub from the machine, and the key that lets Knarr in.
    pub fn revoke_access(&self) -> Result<()> {
        let keys = self.keys.parent().map(Keys::load).transpose()?.flatten();
        let key = keys.with_context(|| format!("the keys of {self} are gone"))?.login_line();
        self.run(&format!("rm -rf {AGENT_FOLDER}; sed -i '\\|^{key}$|d' {}", keys::AUTHORIZED), &[]).map(drop)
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
        for option in login::OPTIONS.into_iter().chain(OPTIONS).chain(pin.iter().chain(&kind).map(String::as_str)) {
            command.args(["-o", option]);
        }
        command
    }
}

impl Login for SshClient {
    fn script(&self, script: &str) -> Result<(Command, Vec<u8>)> {
        ensure!(
            self.keys.is_dir(),
            "the keys of {self} are gone: restore {} from a backup of this host",
            self.keys.display()
        );
        let mut command = self.command();
        // Root's shell need not be a POSIX one, but each takes single quotes.
        command.args(["--", &self.address]).arg(format!("exec sh -c {}", shell::quote(script)));
        Ok((command, Vec::new()))
    }

    fn explain(&self, code: i32, said: &str) -> Option<NoLogin> {
        Some(NoLogin(match code {
            SSH_FAILED if said.contains("Host key verification failed") || said.contains("no matching host key") => {
                format!(
                    "{self} does not have the host key that Knarr's seed gave the machine: another machine has that \
                 address, cloud-init has not read the seed, or the key was replaced"
                )
            }
            SSH_FAILED if said.contains("Permission denied (") => format!(
                "{self} refuses Knarr's key for root: its sshd needs `PermitRootLogin prohibit-password`, and \
                 /root/.ssh/authorized_keys the line that ends in `knarr`"
            ),
            _ => return None,
        }))
    }
}

impl std::fmt::Display for SshClient {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} port {}", self.address, self.port)
    }
}
