//! The vendor's own commands. They have the vendor's files and programs, and the site's network.

use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::{Result, ensure};
use knarr::internal::escape::shell;
use knarr::internal::process::{Capture, Command};
use knarr::internal::watch::VENDOR_MARK;
use knarr::internal::{fsx, text};
use serde::{Deserialize, Serialize};

#[derive(clap::Args, Clone, Serialize, Deserialize)]
pub struct Commands {
    /// A shell command that uses the product once it is installed. The site's ports are on localhost
    #[arg(long, value_name = "COMMAND")]
    pub exercise: Option<String>,
    /// A shell command that checks the product's data after each stage. `on-site COMMAND` runs one on the site
    #[arg(long, value_name = "COMMAND")]
    pub check: Option<String>,
}

pub struct Vendor {
    pub commands: Commands,
    jobs: Sender<Job>,
    results: Receiver<Result<()>>,
}

struct Job {
    line: String,
    stage: String,
    version: String,
}

impl Vendor {
    /// A command that is put after `entrance` runs on the site, where the product lies under `root`.
    pub fn start(commands: Commands, scratch: &Path, entrance: &[String], root: &'static str) -> Result<Self> {
        let (programs, path) = (scratch.join("bin"), std::env::var_os("PATH").unwrap_or_default());
        fs_err::create_dir(&programs)?;
        fsx::write(&programs.join("on-site"), 0o755, format!("#!/bin/sh\nexec {} \"$@\"\n", shell::join(entrance)))?;
        let path = std::env::join_paths([programs].into_iter().chain(std::env::split_paths(&path)))?;
        let ((jobs, waiting), (done, results)) = (mpsc::channel::<Job>(), mpsc::channel());
        std::thread::spawn(move || waiting.iter().try_for_each(|job| done.send(job.run(&path, root))));
        Ok(Self { commands, jobs, results })
    }

    pub fn run(&self, line: &str, stage: &str, version: &impl ToString) -> Result<()> {
        self.jobs.send(Job { line: line.to_owned(), stage: stage.to_owned(), version: version.to_string() })?;
        self.results.recv()?
    }
}

impl Job {
    fn run(&self, path: &std::ffi::OsStr, root: &str) -> Result<()> {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", &self.line])
            .env("PATH", path)
            .env(VENDOR_MARK, &self.stage)
            .env("KNARR_ROOT", root.trim_end_matches('/'));
        let mut child = command.env("KNARR_VERSION", &self.version).capture(Capture::Log).spawn()?;
        let (status, printed) = (child.wait()?, text::printable(&child.tail(20, 16 << 10)?));
        let printed = if printed.is_empty() { printed } else { format!(". It printed:\n{printed}") };
        ensure!(status.success(), "`{}` failed ({status}){printed}", self.line);
        Ok(())
    }
}
