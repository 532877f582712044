//! The folder of a site, and the process that removes it even after a kill.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use knarr::internal::process::{Child, Command};
use knarr::internal::sandbox::Sandbox;
use knarr::internal::{fsx, poll};
use knarr_stub::output;

pub const COMMAND: &str = "rehearsal-janitor";

pub struct Scratch {
    pub path: PathBuf,
    /// The janitor waits until this and all its copies are closed.
    lease: Option<File>,
    janitor: Child,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let parent = fs_err::canonicalize(std::env::var_os("TMPDIR").unwrap_or_else(|| "/var/tmp".into()))?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(COMMAND).arg(&parent).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut janitor = command.new_session().spawn()?;
        let [lease, answer, _] = janitor.take_stdio();
        let name = answer.and_then(|answer| BufReader::new(answer).lines().next()?.ok());
        let name = name.with_context(|| format!("cannot make a folder in {}: set TMPDIR", parent.display()))?;
        Ok(Self { path: parent.join(name), lease, janitor })
    }

    /// The folder stays for as long as this is open.
    pub fn lease(&self) -> Result<File> {
        Ok(self.lease.as_ref().context("the folder is gone")?.try_clone()?)
    }

    pub fn remove(self) -> Result<()> {
        let path = self.path.clone();
        drop(self);
        ensure!(!fsx::exists(&path), "{} could not be removed", path.display());
        Ok(())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.lease = None;
        // It reports its own failure.
        let _ = self.janitor.wait();
    }
}

/// Makes a folder in `parent` and prints its name. It removes the folder once its own input has ended.
pub fn run(parent: &Path) -> Result<()> {
    let folder = tempfile::Builder::new().prefix("knarr-rehearsal.").tempdir_in(parent)?;
    output::print(format!("{}\n", folder.path().file_name().unwrap_or_default().display()))?;
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    // The kernel may still be ending the site's processes.
    poll::until(Duration::from_secs(30), || Sandbox::remove(folder.path()).is_ok());
    Sandbox::remove(folder.path())
}
