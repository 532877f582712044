//! What became of a command that has succeeded.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::product::Version;
use crate::site::{Site, operate};

pub enum Outcome {
    Installed(Installed),
    /// The release was installed and healthy already. With `pinned`, the keys that were given are new to the site.
    UpToDate {
        version: Version,
        pinned: bool,
    },
    /// Recovering from an interruption has led where the rollback would.
    BackAt(Version),
    NotInstalled,
    /// The site has files of the product, but no state. With `tidied`, Knarr's own were removed.
    NoRecord {
        tidied: bool,
    },
    /// With the places of the data that stays.
    Uninstalled {
        purged: bool,
        /// The links and mounts in the data behind which a purge has deleted nothing.
        foreign: Vec<String>,
        kept: Vec<PathBuf>,
    },
}

/// A release that is installed and healthy.
pub struct Installed {
    pub version: Version,
    /// Each app's name, and where its ports are reached from the host.
    pub addresses: Vec<(String, Vec<String>)>,
    pub control_program: PathBuf,
}

impl Installed {
    pub(super) fn of(site: &mut Site) -> Result<Self> {
        let apps = site.state().apps.clone();
        Ok(Self {
            version: site.state().current.as_ref().context("nothing is installed")?.version.clone(),
            addresses: apps.iter().map(|app| (app.name().to_owned(), operate::addresses(site, app))).collect(),
            control_program: site.layout().control_program(site.product()),
        })
    }
}
