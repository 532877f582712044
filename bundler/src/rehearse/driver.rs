//! The first process of a rehearsal's namespaces.

use std::path::Path;

use anyhow::Result;

use super::life::Life;
use super::message::Message;
use super::monitor::Monitor;
use super::release::Release;
use super::request::{self, Request};
use super::site::{self, Blueprint};
use super::vendor::Vendor;

pub const COMMAND: &str = "rehearsal-driver";

pub fn run(scratch: &Path) -> Result<()> {
    drive(scratch).map_or_else(|error| Message::Error(format!("{error:#}")), |()| Message::End).send()
}

fn drive(scratch: &Path) -> Result<()> {
    let request: Request = serde_json::from_slice(&fs_err::read(scratch.join(request::FILE))?)?;
    let files = [&request.file].into_iter().chain(&request.from);
    let releases: Vec<Release> = files.map(|file| Release::open(file)).collect::<Result<_>>()?;
    let blueprint = Blueprint { scratch, releases: &releases, values: &request.values };
    let maker = site::maker(&blueprint, request.disk.as_deref())?;
    Message::Site(maker.describe()).send()?;
    maker.isolate()?;
    // These two start their threads while the vendor's files can still be seen.
    let vendor = Vendor::start(request.commands.clone(), scratch, &maker.entrance(), maker.product_root())?;
    let monitor = Monitor::start(scratch, maker.state_dir());
    let site = maker.make(&monitor)?;
    Life::new(&blueprint, &site, &monitor, &vendor)?.run()
}
