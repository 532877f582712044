//! The operator's own `ssh`, with its configuration, agent, jump hosts and known hosts, and then root or sudo.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::login::{Login, NoLogin, OPTIONS, SSH_FAILED};
use crate::escape::shell;
use crate::process::{self, Command};

const NO_SUDO: i32 = 87;
const NO_PASSWORD: i32 = 88;

pub(crate) struct OperatorLogin {
    machine: String,
    /// The machine's settings that are set, its password among them.
    settings: BTreeMap<String, String>,
}

impl OperatorLogin {
    pub fn new(machine: &str, mut settings: BTreeMap<String, String>) -> Self {
        settings.retain(|_, value| !value.is_empty());
        Self { machine: machine.to_owned(), settings }
    }

    /// The words that tell `ssh` where to go.
    fn destination(&self) -> Result<Vec<&str>> {
        let host = self
            .settings
            .get("host")
            .with_context(|| NoLogin(format!("it has no address: give --set {}.host=HOST", self.machine)))?;
        let options = [("-l", "user"), ("-p", "port")]
            .into_iter()
            .filter_map(|(flag, key)| Some([flag, self.settings.get(key)?]));
        Ok(options.flatten().chain([host.as_str()]).collect())
    }

    /// The name or the address that the configuration has for it.
    pub fn host_name(&self) -> Option<String> {
        let resolved = process::command("ssh").arg("-G").args(self.destination().ok()?).run().ok()?;
        resolved.lines().find_map(|line| line.strip_prefix("hostname ")).map(str::to_owned)
    }
}

impl Login for OperatorLogin {
    /// The first line of the input is the password. Where sudo does not read it, the shell does.
    fn script(&self, script: &str) -> Result<(Command, Vec<u8>)> {
        let password = self.settings.get("sudo_password");
        let otherwise = if password.is_some() {
            r#"exec sudo -k -S -p "" sh -c "$0""#.to_owned()
        } else {
            format!("exit {NO_PASSWORD}")
        };
        let become_root = format!(
            r#"if [ "$(id -u)" = 0 ]; then read -r x; exec sh -c "$0"; fi; command -v sudo >/dev/null || exit {NO_SUDO}; if sudo -k -n true </dev/null 2>/dev/null; then read -r x; exec sudo -n sh -c "$0"; fi; {otherwise}"#
        );
        let mut command = process::command("ssh");
        // With no terminal, the ssh of a jump host cannot stop to ask either.
        command.new_session().arg("-T").env("SSH_ASKPASS_REQUIRE", "never");
        for option in OPTIONS.into_iter().chain(["RemoteCommand=none", "ForwardAgent=no", "ForwardX11=no"]) {
            command.args(["-o", option]);
        }
        let script = format!("export PATH={} LC_ALL=C.UTF-8; umask 022; {script}", process::SYSTEM_PATH);
        command.args(self.destination()?).arg(format!(
            "exec sh -c {} {}",
            shell::quote(&become_root),
            shell::quote(&script)
        ));
        Ok((command, format!("{}\n", password.map_or("", String::as_str)).into_bytes()))
    }

    fn explain(&self, code: i32, stderr: &str) -> Option<NoLogin> {
        let (machine, by_hand) = (&self.machine, format!("`ssh {}`", self.destination().unwrap_or_default().join(" ")));
        let says = |words: &[&str]| words.iter().any(|word| stderr.contains(word));
        Some(NoLogin(match code {
            NO_SUDO => {
                format!("the account on {self} is not root, and there is no sudo: give --set {machine}.user=root")
            }
            NO_PASSWORD => format!(
                "sudo on {self} does not let the account in without a password: give --set-file {machine}.sudo_password=FILE"
            ),
            SSH_FAILED if says(&["has changed", "HAS CHANGED", "Offending"]) => format!(
                "{self} does not have the host key that is known for it: find out why, and then mend your known_hosts until {by_hand} works"
            ),
            SSH_FAILED if says(&["Host key verification failed"]) => format!(
                "the host key of {self}, or of a jump host on the way, is not known: run {by_hand} once as this user, and check its fingerprint"
            ),
            SSH_FAILED if says(&["Permission denied ("]) => {
                format!(
                    "{self} takes none of your keys, and Knarr types no password into ssh: set up a key, so that {by_hand} asks nothing"
                )
            }
            1 if says(&["incorrect password", "try again"]) => {
                format!("sudo on {self} refuses the password: check {machine}.sudo_password")
            }
            1 if says(&["sudoers", "sudo:", "not allowed to"]) => {
                format!("sudo on {self} does not let the account run sh as root: {stderr}")
            }
            _ => return None,
        }))
    }
}

impl std::fmt::Display for OperatorLogin {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.settings.get("host").unwrap_or(&self.machine))
    }
}
