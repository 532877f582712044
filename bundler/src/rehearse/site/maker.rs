//! What a site is made from, and what each kind of site does to make one.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::handle::Site;
use crate::rehearse::monitor::Monitor;
use crate::rehearse::release::Release;
use crate::rehearse::report::SiteReport;
use crate::rehearse::request::Value;

/// On the site's medium, as are the installers and the values.
pub const BACKUP: &str = "backup";

pub fn value_file(number: usize) -> String {
    format!("value-{number}")
}

pub struct Blueprint<'a> {
    pub scratch: &'a Path,
    /// The one that is rehearsed, and perhaps an older one.
    pub releases: &'a [Release],
    pub values: &'a [Value],
}

/// Its methods are called in this order.
pub trait Maker {
    fn describe(&self) -> SiteReport;
    /// Takes this process off the network. It has one thread.
    fn isolate(&self) -> Result<()>;
    /// With the vendor's files in view, a command that is put after these words runs on the site.
    fn entrance(&self) -> Vec<String>;
    /// The `--root` of the product.
    fn product_root(&self) -> &'static str;
    /// In the same view, the state folder that has the consoles of the virtual machines.
    fn state_dir(&self) -> PathBuf;
    /// This thread may lose that view.
    fn make(&self, monitor: &Monitor) -> Result<Site>;
}
