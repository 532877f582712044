//! Opens a patch, and tells what it leads from and to.

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::delta;
use super::format::{Base, FAMILY, FOOTER, MAGIC, RECIPE_BYTES, Recipe, Step, read};
use crate::archive::{Archive, SEAL_BYTES, Source, limits};
use crate::transit::error::{DataLoss, malformed_patch};
use crate::transit::medium::{self, Window};

/// A patch that matches its own SHA-256.
pub struct Patch {
    pub(super) source: Arc<dyn Source>,
    pub(super) recipe: Recipe,
    pub(super) tail: Arc<Tail>,
    pub(super) target: Arc<Archive>,
}

impl Patch {
    pub fn starts(source: &dyn Source) -> bool {
        let mut start = [0; FAMILY.len()];
        source.read_exact_at(&mut start, 0).is_ok() && start == FAMILY
    }

    /// `None` if `source` is something other than a patch.
    pub fn open(source: Arc<dyn Source>) -> Result<Option<Self>> {
        let length = FAMILY.len() as u64;
        if source.size() < length || read(&*source, 0..length)? != FAMILY {
            return Ok(None);
        }
        let damaged = || DataLoss("the patch is damaged or cut short; copy it again from the original".to_owned());
        let end = source.size().checked_sub(FOOTER).with_context(damaged)?;
        let footer = read(&*source, end..end + FOOTER)?;
        let (length, sha256) = footer.split_first_chunk().with_context(damaged)?;
        ensure!(medium::sha256(&Window(&*source, 0..end + 8))? == sha256, damaged());
        ensure!(read(&*source, 0..MAGIC.len() as u64)? == MAGIC, "the patch needs a later Knarr");

        let start = end.checked_sub(u64::from_le_bytes(*length)).with_context(malformed_patch)?;
        let recipe: Recipe =
            serde_json::from_slice(&delta::decompress(&[], &read(&*source, start..end)?, RECIPE_BYTES)?)
                .context("the patch needs a later Knarr")?;
        let lengths = recipe.frames.iter().chain([&recipe.stub]).map(Step::bytes).chain([recipe.tail_bytes]);
        ensure!(lengths.fold(MAGIC.len() as u64, u64::saturating_add) == start, malformed_patch());
        let packed = read(&*source, MAGIC.len() as u64..MAGIC.len() as u64 + recipe.tail_bytes)?;
        let bytes = delta::decompress(&[], &packed, limits::INDEX_BYTES + SEAL_BYTES as u64)?;
        let tail = Arc::new(Tail {
            start: recipe.bytes.checked_sub(bytes.len() as u64).with_context(malformed_patch)?,
            bytes,
        });
        let target = Arc::new(Archive::from_source(tail.clone())?);
        ensure!(target.frames().len() == recipe.frames.len(), malformed_patch());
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
        let status = |old: Option<&String>, new: &String| match old {
            None => "added",
            Some(old) if old == new => "unchanged",
            Some(_) => "changed",
        };
        let kept = new.parts.iter().map(|(name, digest)| (name.clone(), status(old.parts.get(name), digest)));
        let removed = old.parts.keys().filter(|name| !new.parts.contains_key(*name));
        let stub = ("(stub)".to_owned(), status(Some(&old.stub_sha256), &new.stub_sha256));
        kept.chain(removed.map(|name| (name.clone(), "removed"))).chain([stub]).collect()
    }
}

/// An installer of which only the end is there.
pub(super) struct Tail {
    pub(super) start: u64,
    pub(super) bytes: Vec<u8>,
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
