//! `knarr rehearse`: an installer's whole life, in throwaway sites with no network.
//!
//! This process starts a driver for each life, as the first process of new namespaces. The driver makes the site, runs
//! the stages and sends back what it has seen. A janitor removes the site's files, whenever and however this one ends.

mod attempts;
mod command;
mod driver;
mod janitor;
mod leftovers;
mod life;
mod message;
mod missing;
mod monitor;
mod release;
mod report;
mod request;
mod site;
mod vendor;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

pub use command::Rehearse;

/// Does the work of a driver or a janitor, if that is what this process was started as.
pub fn run_as_helper() -> Option<Result<ExitCode>> {
    let mut arguments = std::env::args_os().skip(1);
    let helper = match arguments.next()?.to_str()? {
        driver::COMMAND => driver::run,
        janitor::COMMAND => janitor::run,
        _ => return None,
    };
    Some(helper(&PathBuf::from(arguments.next()?)).map(|()| ExitCode::SUCCESS))
}
