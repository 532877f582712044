//! What a patch file holds.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::delta;
use crate::archive::{Archive, Source, limits};
use crate::transit::error::malformed_patch;
use crate::transit::medium;

pub(super) const FAMILY: &[u8] = b"KNARR PATCH ";
pub(super) const MAGIC: &[u8] = b"KNARR PATCH 1\n";
/// The recipe's length, and the SHA-256 of all before that SHA-256.
pub(super) const FOOTER: u64 = 8 + 32;
pub(super) const RECIPE_BYTES: u64 = 256 << 20;

/// The installer that a patch applies to. Nobody signs this, but applying the patch checks it.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Base {
    pub name: String,
    pub version: String,
    /// Its `body-sha256`.
    pub digest: String,
    pub stub_sha256: String,
    /// The digest of each part.
    pub parts: BTreeMap<String, String>,
}

impl Base {
    pub(super) fn of(archive: &Archive) -> Self {
        let statement = &archive.seal().statement;
        Self {
            name: statement.name().to_owned(),
            version: statement.version().to_owned(),
            digest: archive.digest().to_owned(),
            stub_sha256: statement.get("stub-sha256").unwrap_or_default().to_owned(),
            parts: archive.parts().iter().map(|part| (part.name.clone(), part.digest.clone())).collect(),
        }
    }

    pub fn describe(&self) -> String {
        crate::text::printable(&format!("{} {} (body-sha256 {:.16})", self.name, self.version, self.digest))
    }
}

/// How the stub or a frame is made. What it needs from the patch follows what the step before it needs.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    /// The base has the same bytes.
    Same,
    /// The patch has them.
    Literal { bytes: u64 },
    /// The patch has its content, compressed against runs of the base.
    Delta { bytes: u64, pages: delta::Pages },
}

impl Step {
    pub(super) fn bytes(&self) -> u64 {
        match self {
            Self::Same => 0,
            Self::Literal { bytes } | Self::Delta { bytes, .. } => *bytes,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Recipe {
    pub(super) base: Base,
    /// The size of the new installer.
    pub(super) bytes: u64,
    /// What its index and seal take in the patch.
    pub(super) tail_bytes: u64,
    pub(super) stub: Step,
    pub(super) frames: Vec<Step>,
}

/// No piece of a patch is much larger than a stub.
pub(super) fn read(source: &dyn Source, range: Range<u64>) -> Result<Vec<u8>> {
    ensure!(range.end - range.start <= 2 * limits::STUB_BYTES, malformed_patch());
    let mut bytes = vec![0; (range.end - range.start) as usize];
    medium::read(source, &mut bytes, range.start)?;
    Ok(bytes)
}
