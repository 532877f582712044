//! Rebuilds the new installer.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};

use super::delta::{self, PageReader};
use super::format::{Base, MAGIC, Step, read};
use super::open::Patch;
use super::repack::Repacker;
use crate::archive::{Archive, limits, thread_pool};
use crate::event::Events;
use crate::sha256::Sha256;
use crate::transit::error::malformed_patch;
use crate::transit::medium::CANNOT_WRITE;
use crate::transit::title::title;

impl Patch {
    /// Writes the new installer to the empty file `out`, for the caller to verify.
    ///
    /// With `trusted`, which says that the target's signers are, its stub may be run for its zstd.
    pub fn apply(&self, base: &Archive, trusted: bool, out: &File, events: &Events) -> Result<()> {
        let (recipe, frames) = (&self.recipe, self.target.frames());
        ensure!(
            base.digest() == recipe.base.digest,
            "the patch to {} needs {} as its base, but this is {}; use that installer, or ask for a patch from this one",
            title(&self.target),
            recipe.base.describe(),
            Base::of(base).describe()
        );
        ensure!(Base::of(base) == recipe.base, malformed_patch());
        let mut end = MAGIC.len() as u64 + recipe.tail_bytes;
        let steps = [&recipe.stub].into_iter().chain(&recipe.frames);
        let place = |step: &Step| {
            end += step.bytes();
            end - step.bytes()..end
        };
        let places: Vec<_> = steps.map(place).collect();
        let carried = |step: usize| read(&*self.source, places[step].clone());
        let write = |bytes: &[u8], offset| {
            events.progress(bytes.len() as u64);
            out.write_all_at(bytes, offset).context(CANNOT_WRITE)
        };

        events.transfer(format!("Rebuilding {}", title(&self.target)), recipe.bytes);
        let stub = match recipe.stub {
            Step::Same => base.stub()?,
            Step::Literal { .. } => carried(0)?,
            Step::Delta { .. } => delta::decompress(&base.stub()?, &carried(0)?, limits::STUB_BYTES)?,
        };
        ensure!(hex::encode(Sha256::digest(&stub)) == Base::of(&self.target).stub_sha256, malformed_patch());
        write(&stub, 0)?;

        let known: HashMap<_, _> = base.frames().iter().map(|frame| (frame.sha256, frame)).collect();
        let next = AtomicUsize::new(0);
        let work = || {
            let (mut reader, mut repacker) =
                (PageReader::new(base), Repacker::new(&self.target, trusted.then_some(&stub))?);
            while let Some((number, frame)) = thread_pool::next_item(frames, &next) {
                let packed = match &recipe.frames[number] {
                    Step::Same => base.read_packed(known.get(&frame.sha256).with_context(malformed_patch)?)?,
                    Step::Literal { .. } => carried(number + 1)?,
                    Step::Delta { pages, .. } => {
                        let content =
                            delta::decompress(&reader.read(pages)?, &carried(number + 1)?, limits::FRAME_BYTES)?;
                        repacker.repack(frame, &content)?.ok_or_else(|| self.cannot_repack(trusted))?
                    }
                };
                write(&packed, frame.packed.start)?;
            }
            anyhow::Ok(())
        };
        thread_pool::run(thread_pool::size(frames.len()), || next.store(frames.len(), Ordering::Relaxed), work)?;
        write(&self.tail.bytes, self.tail.start)
    }

    fn cannot_repack(&self, trusted: bool) -> anyhow::Error {
        let statement = &self.target.seal().statement;
        let (theirs, ours) = (statement.get("zstd-version").unwrap_or("unknown"), zstd::zstd_safe::version_string());
        let remedy = match (statement.target().starts_with(std::env::consts::ARCH), trusted) {
            (true, true) => return malformed_patch().into(),
            (true, false) => "give --trust with its signer's key, so that its own stub may be run for that".to_owned(),
            (false, _) => format!("apply the patch on {}, where its own stub can do that", statement.target()),
        };
        let title = title(&self.target);
        anyhow::anyhow!(
            "{title} must be compressed again as its own Knarr does it, with zstd {theirs}, and this one, with {ours}, gives other bytes; {remedy}"
        )
    }
}
