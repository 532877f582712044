//! JSON documents that start with the number of their format.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fsx;

/// The format of every document. Release 1 reads the pins, the audit log and other products' states, so they keep it.
const FORMAT: u32 = 1;

/// What is read of a document before the rest.
#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub format: u32,
}

impl Header {
    /// Refuses the file `name` if its format is later than `latest`.
    pub fn check(&self, name: &str, latest: u32) -> Result<()> {
        ensure!(
            self.format <= latest,
            "{name} was written by a later Knarr (format {}, and this one reads {latest}); use the installed control \
             program, or an installer that is as new",
            self.format
        );
        Ok(())
    }
}

/// A stored form behind its header.
#[derive(Serialize)]
pub(super) struct Document<T> {
    format: u32,
    #[serde(flatten)]
    body: T,
}

impl<T> Document<T> {
    pub fn new(body: T) -> Self {
        Self { format: FORMAT, body }
    }
}

/// Reads a document; the default if there is none.
pub fn load<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    let bytes = match fs_err::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(T::default()),
        bytes => bytes.context("cannot read the site's state; run this as the user who installed it")?,
    };
    parse(&bytes, &path.display().to_string())
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8], name: &str) -> Result<T> {
    let damaged = || format!("{name} is damaged; restore it from a backup");
    serde_json::from_slice::<Header>(bytes).with_context(damaged)?.check(name, FORMAT)?;
    serde_json::from_slice(bytes).with_context(damaged)
}

pub fn print<T: Serialize>(body: &T) -> Result<String> {
    Ok(serde_json::to_string_pretty(&Document::new(body))? + "\n")
}

/// Replaces a document atomically and durably.
pub fn save<T: Serialize>(path: &Path, mode: u32, body: &T) -> Result<()> {
    fsx::write(path, mode, print(body)?)
}
