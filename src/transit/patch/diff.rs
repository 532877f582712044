//! Makes a patch.

use std::collections::HashSet;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};

use super::anchors::{self, Anchors};
use super::delta::{self, PageReader, Pages};
use super::format::{Base, MAGIC, Recipe, Step, read};
use super::repack::Repacker;
use crate::archive::thread_pool::{self, Sequencer};
use crate::archive::{Archive, Frame};
use crate::event::Events;
use crate::sha256::Sha256;
use crate::transit::medium::CANNOT_WRITE;

#[derive(Clone, Copy)]
pub struct DiffOptions {
    /// The zstd level of the patch itself.
    pub level: i32,
    /// Carry each changed frame as it is, so that applying the patch compresses nothing.
    pub whole_frames: bool,
    /// The signers of the new installer are trusted, so its stub may be run for its zstd.
    pub trusted: bool,
}

struct Output<'a> {
    file: &'a mut (dyn Write + Send),
    hash: Sha256,
    frames: Vec<Step>,
}

impl Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> Result<u64> {
        self.hash.update(bytes);
        self.file.write_all(bytes).context(CANNOT_WRITE)?;
        Ok(bytes.len() as u64)
    }
}

/// Writes the patch from `base` to `new`. The same installers and options give the same bytes.
pub fn diff(
    base: &Archive,
    new: &Archive,
    options: DiffOptions,
    out: &mut (dyn Write + Send),
    events: &Events,
) -> Result<()> {
    let (frames, size) = (new.frames(), new.source().size());
    let mut output = Output { file: out, hash: Sha256::new(), frames: Vec::new() };
    output.write(MAGIC)?;
    let tail = read(&*new.source(), frames.last().map_or(0, |last| last.packed.end)..size)?;
    let tail_bytes = output.write(&delta::compress(&[], &tail, options.level)?)?;
    let (old_stub, new_stub) = (base.stub()?, new.stub()?);
    let stub = if old_stub == new_stub {
        Step::Same
    } else {
        Step::Delta {
            bytes: output.write(&delta::compress(&old_stub, &new_stub, options.level)?)?,
            pages: Pages::default(),
        }
    };

    events.transfer("Reading the base", base.source().size());
    let anchors = (!options.whole_frames).then(|| Anchors::of(base, events)).transpose()?;
    let known: HashSet<_> = base.frames().iter().map(|frame| frame.sha256).collect();
    let (next, output, foreign) = (AtomicUsize::new(0), Sequencer::new(output), AtomicUsize::new(0));
    events.transfer("Comparing", size);
    let work = || {
        let (mut reader, mut repacker) =
            (PageReader::new(base), Repacker::new(new, options.trusted.then_some(&new_stub))?);
        let mut step_for = |frame: &Frame| {
            if known.contains(&frame.sha256) {
                return anyhow::Ok((Step::Same, Vec::new()));
            }
            let (content, bytes) = (new.read_frame(frame)?, frame.packed.end - frame.packed.start);
            if let Some(anchors) = &anchors {
                let pages = anchors.pages_like(&content, anchors::counterpart(base, new, frame).unwrap_or_default());
                let delta = delta::compress(&reader.read(&pages)?, &content, options.level)?;
                if (delta.len() as u64) < bytes {
                    match repacker.repack(frame, &content)? {
                        Some(_) => return Ok((Step::Delta { bytes: delta.len() as u64, pages }, delta)),
                        None => foreign.fetch_add(1, Ordering::Relaxed),
                    };
                }
            }
            Ok((Step::Literal { bytes }, read(&*new.source(), frame.packed.clone())?))
        };
        while let Some((number, frame)) = thread_pool::next_item(frames, &next) {
            let (step, bytes) = step_for(frame)?;
            let write = |output: &mut Output| output.write(&bytes).map(|_| output.frames.push(step));
            let Some(()) = output.turn(number, write)? else { break };
            events.progress(frame.packed.end - frame.packed.start);
        }
        anyhow::Ok(())
    };
    thread_pool::run(thread_pool::size(frames.len()), || output.stop(), work)?;
    if let count @ 1.. = foreign.into_inner() {
        events.warn(format!(
            "{count} changed frames are carried whole, since another zstd packed them; for a smaller patch, give --trust \
             with the key of the new installer, or use the knarr that built it"
        ));
    }

    let mut output = output.into_inner();
    let recipe =
        Recipe { base: Base::of(base), bytes: size, tail_bytes, stub, frames: std::mem::take(&mut output.frames) };
    let length = output.write(&delta::compress(&[], &serde_json::to_vec(&recipe)?, options.level)?)?;
    output.write(&length.to_le_bytes())?;
    let sha256 = output.hash.clone().finalize();
    output.write(&sha256).map(drop)
}
