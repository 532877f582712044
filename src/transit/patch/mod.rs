//! The difference between two installers, from which the newer is rebuilt byte for byte.
//!
//! A patch carries the new index and seal whole, so it shows what signed release it leads to, and each rebuilt frame
//! can be held against its signed SHA-256. Frames differ by their content, so they must be compressed again.

mod anchors;
mod apply;
mod delta;
mod diff;
mod repack;

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Lost;
use super::medium::{self, Window};
use crate::archive::{Archive, SEAL_BYTES, Source, limits};
pub use diff::{DiffOptions, diff};
pub use repack::{COMPRESS_FRAMES, compress_frames};

const FAMILY: &[u8] = b"KNARR PATCH ";
const MAGIC: &[u8] = b"KNARR PATCH 1\n";
/// The recipe's length, and the SHA-256 of all before that SHA-256.
const FOOTER: u64 = 8 + 32;
const RECIPE_BYTES: u64 = 256 << 20;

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
    fn of(archive: &Archive) -> Self {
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
enum Step {
    /// The base has the same bytes.
    Same,
    /// The patch has them.
    Literal { bytes: u64 },
    /// The patch has its content, compressed against runs of the base.
    Delta { bytes: u64, pages: delta::Pages },
}

impl Step {
    fn bytes(&self) -> u64 {
        match self {
            Self::Same => 0,
            Self::Literal { bytes } | Self::Delta { bytes, .. } => *bytes,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Recipe {
    base: Base,
    /// The size of the new installer.
    bytes: u64,
    /// What its index and seal take in the patch.
    tail_bytes: u64,
    stub: Step,
    frames: Vec<Step>,
}

/// A patch that matches its own SHA-256.
pub struct Patch {
    source: Arc<dyn Source>,
    recipe: Recipe,
    tail: Arc<Tail>,
    target: Arc<Archive>,
}

impl Patch {
    pub fn starts(source: &dyn Source) -> bool {
        let mut start = [0; FAMILY.len()];
        source.read_exact_at(&mut start, 0).is_ok() && start == FAMILY
    }

    /// `None` if `source` is something other than a patch.
    pub fn open(source: Arc<dyn Source>) -> Result<Option<Self>> {
        if !Self::starts(&*source) {
            return Ok(None);
        }
        let damaged = || Lost("the patch is damaged or cut short; copy it again from the original".to_owned());
        let end = source.size().checked_sub(FOOTER).with_context(damaged)?;
        let footer = read(&*source, end..end + FOOTER)?;
        let (length, sha256) = footer.split_first_chunk().with_context(damaged)?;
        ensure!(medium::sha256(&Window(&*source, 0..end + 8))? == sha256, damaged());
        ensure!(read(&*source, 0..MAGIC.len() as u64)? == MAGIC, "the patch needs a later Knarr");

        let start = end.checked_sub(u64::from_le_bytes(*length)).with_context(malformed)?;
        let recipe: Recipe = serde_json::from_slice(&delta::expand(&[], &read(&*source, start..end)?, RECIPE_BYTES)?)
            .context("the patch needs a later Knarr")?;
        let lengths = recipe.frames.iter().chain([&recipe.stub]).map(Step::bytes).chain([recipe.tail_bytes]);
        ensure!(lengths.fold(MAGIC.len() as u64, u64::saturating_add) == start, malformed());
        let packed = read(&*source, MAGIC.len() as u64..MAGIC.len() as u64 + recipe.tail_bytes)?;
        let bytes = delta::expand(&[], &packed, limits::INDEX_BYTES + SEAL_BYTES as u64)?;
        let tail =
            Arc::new(Tail { start: recipe.bytes.checked_sub(bytes.len() as u64).with_context(malformed)?, bytes });
        let target = Arc::new(Archive::from_source(tail.clone())?);
        ensure!(target.frames().len() == recipe.frames.len(), malformed());
        Ok(Some(Self { source, recipe, tail, target }))
    }

    pub fn base(&self) -> &Base {
        &self.recipe.base
    }

    /// The seal and index of the release that it leads to. No frame can be read from it.
    pub fn target(&self) -> &Arc<Archive> {
        &self.target
    }

    pub fn size(&self) -> u64 {
        self.source.size()
    }

    /// What becomes of each part of either release, and of the stub: `added`, `changed`, `unchanged` or `removed`.
    pub fn changes(&self) -> Vec<(String, &'static str)> {
        let (old, new) = (self.base(), Base::of(&self.target));
        let fate = |old: Option<&String>, new: &String| match old {
            None => "added",
            Some(old) if old == new => "unchanged",
            Some(_) => "changed",
        };
        let kept = new.parts.iter().map(|(name, digest)| (name.clone(), fate(old.parts.get(name), digest)));
        let removed = old.parts.keys().filter(|name| !new.parts.contains_key(*name));
        let stub = ("(stub)".to_owned(), fate(Some(&old.stub_sha256), &new.stub_sha256));
        kept.chain(removed.map(|name| (name.clone(), "removed"))).chain([stub]).collect()
    }
}

fn malformed() -> Lost {
    Lost("the patch is malformed: `knarr diff` did not make it like this, so ask its publisher for another".to_owned())
}

/// No piece of a patch is much larger than a stub.
fn read(source: &dyn Source, range: Range<u64>) -> Result<Vec<u8>> {
    ensure!(range.end - range.start <= 2 * limits::STUB_BYTES, malformed());
    let mut bytes = vec![0; (range.end - range.start) as usize];
    medium::read(source, &mut bytes, range.start)?;
    Ok(bytes)
}

/// An installer of which only the end is there.
struct Tail {
    start: u64,
    bytes: Vec<u8>,
}

impl Source for Tail {
    fn size(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    fn read_exact_at(&self, buf: &mut [u8], offset: u64) -> io::Result<()> {
        let inside = offset.checked_sub(self.start).ok_or_else(|| io::Error::other("the patch does not hold it"))?;
        self.bytes.read_exact_at(buf, inside)
    }
}
