//! What a site keeps on disk for all its products: the lock, the pinned keys, the audit log, and journals.

pub mod audit;
mod journal;
mod lock;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fsx;
use crate::layout::Layout;
use crate::trust::Policy;

pub use journal::Journal;
pub use lock::Lock;

/// The version of every stored document. Fields are added with defaults; this changes only with a migration.
const FORMAT: u32 = 1;

/// The site refuses, with nothing changed. Each problem comes with its remedy.
#[derive(Debug, thiserror::Error)]
#[error("{}", match .0.as_slice() {
    [problem] => problem.clone(),
    problems => format!("{} problems:\n  - {}", problems.len(), problems.join("\n  - ")),
})]
pub struct Refused(pub Vec<String>);

/// What is read of a document before the rest.
#[derive(Serialize, Deserialize)]
struct Version {
    format: u32,
}

impl Version {
    fn check(&self, name: &str) -> Result<()> {
        ensure!(
            self.format <= FORMAT,
            "{name} was written by a later Knarr (format {}, and this one reads {FORMAT}); use the installed control \
             program, or an installer that is as new",
            self.format
        );
        Ok(())
    }
}

#[derive(Serialize)]
struct Document<T> {
    format: u32,
    #[serde(flatten)]
    body: T,
}

/// Reads a stored document; the default if there is none.
pub fn load<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    let bytes = match fs_err::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(T::default()),
        bytes => bytes.context("cannot read the site's state; run this as the user who installed it")?,
    };
    parse(&bytes, &path.display().to_string())
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8], name: &str) -> Result<T> {
    let damaged = || format!("{name} is damaged; restore it from a backup");
    serde_json::from_slice::<Version>(bytes).with_context(damaged)?.check(name)?;
    serde_json::from_slice(bytes).with_context(damaged)
}

pub fn print<T: Serialize>(body: &T) -> Result<String> {
    Ok(serde_json::to_string_pretty(&Document { format: FORMAT, body })? + "\n")
}

/// Replaces a stored document.
pub fn save<T: Serialize>(path: &Path, mode: u32, body: &T) -> Result<()> {
    fsx::write(path, mode, print(body)?)
}

/// The keys that the site trusts.
pub fn pins(layout: &Layout) -> Result<Policy> {
    load(&pins_file(layout))
}

pub fn save_pins(layout: &Layout, policy: &Policy) -> Result<()> {
    save(&pins_file(layout), 0o644, policy)
}

pub(crate) fn pins_file(layout: &Layout) -> PathBuf {
    layout.state_dir().join("trust.json")
}

/// The folder that holds a folder for each product.
pub fn products_dir(layout: &Layout) -> PathBuf {
    layout.state_dir().join("products")
}
