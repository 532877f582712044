//! The command line, and the order of the lives.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;

use anyhow::{Context, Result, bail, ensure};
use knarr::internal::process::Command;
use knarr::internal::system;
use knarr::internal::{fsx, sandbox};
use knarr_stub::reminder::Reminder;
use knarr_stub::{SetOptions, exit, output};

use super::driver;
use super::janitor::Scratch;
use super::message::Message;
use super::release::Release;
use super::report::{Destination, Report, text};
use super::request::{self, Request};
use super::site;
use super::vendor::Commands;

const EXAMPLE: &str = "\
Example:
  knarr rehearse site-2.0.run --from site-1.0.run -o report.json --key release.key

The exit code is 0 if all went well, 1 if the installer failed, and 2 if it could not be rehearsed.
A product with containers needs root. The site's files lie in TMPDIR, or else in /var/tmp.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Rehearse {
    /// The signed installer
    file: PathBuf,
    /// Also install this older release, upgrade it and roll it back (repeatable)
    #[arg(long, value_name = "OLDER")]
    from: Vec<PathBuf>,
    /// Rehearse in a virtual machine of this disk image, which has cloud-init [default: in namespaces]
    #[arg(long, value_name = "DISK")]
    on: Option<PathBuf>,
    #[command(flatten)]
    set: SetOptions,
    #[command(flatten)]
    commands: Commands,
    /// Write a report: JSON for .json, JUnit for .xml, text for .txt
    #[arg(long, short, value_name = "REPORT")]
    output: Option<PathBuf>,
    /// Sign the report with this private key, or with the key in ssh-agent that this .pub file names
    #[arg(long, requires = "output")]
    key: Option<PathBuf>,
}

impl Rehearse {
    pub fn run(self) -> Result<ExitCode> {
        let destination = self.output.as_deref().map(Destination::new).transpose()?;
        let key = self.key.as_deref().map(crate::signer::load).transpose()?;
        let files = [&self.file].into_iter().chain(&self.from);
        let releases: Vec<Release> = files.map(|file| Release::open(file)).collect::<Result<_>>()?;
        let (new, older) = (&releases[0], &releases[1..]);
        older.iter().try_for_each(|old| old.check_precedes(new))?;
        let disk = self.on.as_ref().map(fs_err::canonicalize).transpose()?;
        site::check(&releases, disk.as_deref())?;
        let values = request::values(&self.set.given(), &releases)?;

        let mut report = Report::of(new);
        output::print(text::title(&report))?;
        if !system::is_root() {
            sandbox::gain_privileges().context("without root, a rehearsal needs user namespaces: run it as root")?;
        }
        for from in [None].into_iter().chain(older.iter().map(|old| Some(old.file.clone()))) {
            let (disk, values, commands) = (disk.clone(), values.clone(), self.commands.clone());
            live(&Request { file: new.file.clone(), from, disk, values, commands }, &mut report)?;
        }
        output::print(text::conclusion(&report))?;
        destination.map(|destination| destination.write(&report, key.as_ref())).transpose()?;
        Ok(if report.ok { ExitCode::SUCCESS } else { exit::FAILED.into() })
    }
}

fn live(request: &Request, report: &mut Report) -> Result<()> {
    let scratch = Scratch::new()?;
    fsx::write(&scratch.path.join(request::FILE), 0o600, serde_json::to_vec(request)?)?;
    let mut driver = Command::new(std::env::current_exe()?);
    driver.arg(driver::COMMAND).arg(&scratch.path).stdin(scratch.lease()?);
    let (mut has_ended, (tasks, titles)) = (false, mpsc::channel());
    // The thread that reads the driver can start no other. Each reminder lasts until the next one.
    std::thread::Builder::new()
        .spawn(|| ["Making the site".to_owned()].into_iter().chain(titles).map(Reminder::of).reduce(|_, next| next))?;
    sandbox::run(driver, &mut |line| match serde_json::from_slice(line)? {
        Message::Site(site) => output::print(text::site(&site, report.site.as_ref())).map(|()| report.add_site(site)),
        Message::Task(title) => Ok(tasks.send(title)?),
        Message::Stage(stage) => output::print(text::stage(&stage, report.stages.last())).map(|()| report.add(stage)),
        Message::End => {
            has_ended = true;
            Ok(())
        }
        Message::Error(error) => bail!("the rehearsal could not be made: {error}"),
    })?;
    ensure!(has_ended, "the rehearsal ended without a result");
    scratch.remove()
}
