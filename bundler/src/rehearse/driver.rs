//! The first process of a rehearsal's namespaces.

use std::path::Path;

use anyhow::Result;
use knarr_stub::output;
use serde::{Deserialize, Serialize};

use super::life::Life;
use super::monitor::Monitor;
use super::release::Release;
use super::report::{SiteReport, Stage};
use super::request::{self, Request};
use super::site::{self, Blueprint};
use super::vendor::Vendor;

pub const COMMAND: &str = "rehearsal-driver";

/// A line of the driver's output.
#[derive(Serialize, Deserialize)]
pub enum Message {
    Site(SiteReport),
    /// What is being waited for from now on.
    Task(String),
    Stage(Stage),
    End,
    /// The fault is not the installer's.
    Error(String),
}

pub fn run(scratch: &Path) -> Result<()> {
    say(&drive(scratch).map_or_else(|error| Message::Error(format!("{error:#}")), |()| Message::End))
}

fn say(message: &Message) -> Result<()> {
    output::print(serde_json::to_string(message)? + "\n")
}

fn drive(scratch: &Path) -> Result<()> {
    let request: Request = serde_json::from_slice(&fs_err::read(scratch.join(request::FILE))?)?;
    let files = [&request.file].into_iter().chain(&request.from);
    let releases: Vec<Release> = files.map(|file| Release::open(file)).collect::<Result<_>>()?;
    let blueprint = Blueprint { scratch, releases: &releases, values: &request.values };
    let maker = site::maker(&blueprint, request.disk.as_deref())?;
    say(&Message::Site(maker.describe()))?;
    maker.isolate()?;
    // These two start their threads while the vendor's files can still be seen.
    let vendor = Vendor::start(request.commands.clone(), scratch, &maker.entrance(), maker.product_root())?;
    let monitor = Monitor::start(scratch, maker.state_dir());
    let site = maker.make(&monitor)?;
    let report = &|stage| say(&Message::Stage(stage));
    let announce = &|title| drop(say(&Message::Task(title)));
    Life::new(&blueprint, &site, &monitor, &vendor, report, announce)?.run()
}
