//! Running commands on a site.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use knarr::internal::process::{Capture, Command, SYSTEM_PATH};
use knarr::internal::text::printable;
use knarr::internal::watch::WATCH_GUESTS;
use knarr::layout::Layout;
use serde_json::Value;

use crate::rehearse::release::Release;

pub struct Site {
    /// The control program of the virtual machine that the site is, if it is one.
    pub(super) machine: Option<String>,
    /// The `--root` of the product.
    pub(super) root: &'static str,
    /// The folder that has the installers.
    pub(super) medium: &'static str,
    /// The services of its operating system.
    pub own_services: BTreeSet<String>,
}

/// What an installer is called on the medium.
pub(super) fn file_name(release: &Release) -> String {
    format!("{:.12}.run", release.archive.digest())
}

/// The words that run a command in a virtual machine.
pub(super) fn entrance(control: &str) -> Vec<String> {
    [control, "shell", "--"].map(String::from).into()
}

impl Site {
    pub fn is_virtual(&self) -> bool {
        self.machine.is_some()
    }

    pub fn layout(&self) -> Layout {
        Layout::new(self.root)
    }

    pub fn medium(&self, name: &str) -> String {
        format!("{}/{name}", self.medium)
    }

    pub fn installer(&self, release: &Release) -> String {
        self.medium(&file_name(release))
    }

    pub(super) fn command(&self, program: &str) -> Command {
        let words = self.machine.iter().flat_map(|control| entrance(control)).chain([program.to_owned()]);
        let words = Vec::from_iter(words);
        let mut command = plain(&words[0]);
        command.args(&words[1..]).name(program);
        command
    }

    /// Gives what a line of shell has printed.
    pub fn shell(&self, line: &str) -> Result<String> {
        self.command("/bin/sh").args(["-c", line]).run()
    }

    /// Runs an installer or a control program, and hands `each` every event as it comes. Gives the last one.
    pub fn knarr(&self, program: &str, arguments: &[&str], each: &mut dyn FnMut(&Value)) -> Result<Value> {
        let mut command = self.command(program);
        command.args(arguments).args(["--yes", "--json", "--root", self.root]);
        let mut child = command.stdout(Stdio::piped()).capture(Capture::ErrorLog).spawn()?;
        let [_, events, _] = child.take_stdio();
        let mut last = Value::Null;
        for line in BufReader::new(events.context("it has no output")?).lines() {
            last = serde_json::from_str(&line?).unwrap_or(last);
            each(&last);
        }
        let (status, command) = (child.wait()?, arguments[0]);
        match last["message"].as_str() {
            _ if status.success() => Ok(last),
            Some(message) => bail!("`{command}` failed: {}", printable(message)),
            None if last["event"] == "status" => bail!("the site is not healthy: {}", last["apps"]),
            None => bail!("`{command}` failed ({status}): {}", printable(&child.tail(10, 4096)?)),
        }
    }

    /// Nothing but the machine's own boot starts the apps.
    pub fn reboot(&self) -> Result<()> {
        plain(self.machine.as_ref().context("only a virtual machine reboots")?).arg("restart").run_isolated()
    }
}

/// A command with nothing of the vendor's environment.
pub(super) fn plain(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", SYSTEM_PATH).env("HOME", "/root").env(WATCH_GUESTS, "1").current_dir("/");
    command
}
