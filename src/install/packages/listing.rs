//! `packages.json`: what an installer's packages are, for those who must know without unpacking them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::package::Format;
use crate::install::payload::Payload;
use crate::product::part;

/// The packages of each part.
pub type Listing = BTreeMap<String, Vec<ListedPackage>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListedPackage {
    pub format: Format,
    pub name: String,
    pub version: String,
    pub arch: String,
}

/// Empty for an installer of release 1, whatever it carries.
pub fn read(payload: &Payload) -> Result<Listing> {
    if !payload.has(part::PACKAGE_LIST) {
        return Ok(Listing::new());
    }
    serde_json::from_slice(&payload.read(part::PACKAGE_LIST)?).context("the installer's list of packages is malformed")
}
