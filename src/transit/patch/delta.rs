//! One piece of content compressed against runs of the base's tar.

use std::collections::{BTreeSet, VecDeque};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use zstd::zstd_safe::{self, CCtx, CParameter, DCtx};

use crate::archive::Archive;
use crate::transit::error::malformed_patch;

/// The unit in which the base's tar is referred to.
pub(super) const PAGE: u64 = 64 << 10;
/// How many pages one frame may refer to.
pub(super) const MOST_PAGES: usize = 1024;

/// Runs of pages, in order: how many to pass over, and how many to take.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Pages(Vec<(u32, u32)>);

impl From<BTreeSet<u32>> for Pages {
    fn from(pages: BTreeSet<u32>) -> Self {
        let (pages, mut next) = (Vec::from_iter(pages), 0);
        let run = |run: &[u32]| (run[0] - std::mem::replace(&mut next, run[0] + run.len() as u32), run.len() as u32);
        Self(pages.chunk_by(|page, after| page + 1 == *after).map(run).collect())
    }
}

/// Reads pages of an installer's tar. One frame's pages often share frames with the next one's.
pub(super) struct PageReader<'a> {
    base: &'a Archive,
    recent: VecDeque<(usize, Vec<u8>)>,
}

impl<'a> PageReader<'a> {
    pub fn new(base: &'a Archive) -> Self {
        Self { base, recent: VecDeque::new() }
    }

    /// The pages one after another. What lies past the end of the tar is left out.
    pub fn read(&mut self, Pages(runs): &Pages) -> Result<Vec<u8>> {
        let count: u64 = runs.iter().map(|(_, take)| u64::from(*take)).sum();
        ensure!(count.max(runs.len() as u64) <= MOST_PAGES as u64, malformed_patch());
        let (frames, mut content, mut end) = (self.base.frames(), Vec::with_capacity((count * PAGE) as usize), 0);
        for (skip, take) in runs {
            let start = end + u64::from(*skip) * PAGE;
            end = start + u64::from(*take) * PAGE;
            let first = frames.partition_point(|frame| frame.tar.end <= start);
            for (number, frame) in frames.iter().enumerate().skip(first).take_while(|(_, frame)| frame.tar.start < end)
            {
                let [from, to] =
                    [start, end].map(|at| (at.clamp(frame.tar.start, frame.tar.end) - frame.tar.start) as usize);
                content.extend_from_slice(&self.frame(number)?[from..to]);
            }
        }
        Ok(content)
    }

    fn frame(&mut self, number: usize) -> Result<&[u8]> {
        let known = self.recent.iter().position(|(held, _)| *held == number).and_then(|at| self.recent.remove(at));
        let frame = match known {
            Some(frame) => frame,
            None => (number, self.base.read_frame(&self.base.frames()[number])?),
        };
        self.recent.truncate(3);
        self.recent.push_front(frame);
        Ok(&self.recent[0].1)
    }
}

/// One zstd frame that refers to `known` as if it came just before `content`.
pub(super) fn compress(known: &[u8], content: &[u8], level: i32) -> Result<Vec<u8>> {
    let window = (known.len() + content.len()).next_power_of_two().ilog2().max(10);
    let (mut context, mut packed) = (CCtx::create(), Vec::with_capacity(zstd_safe::compress_bound(content.len())));
    [CParameter::CompressionLevel(level), CParameter::WindowLog(window), CParameter::EnableLongDistanceMatching(true)]
        .into_iter()
        .try_for_each(|parameter| context.set_parameter(parameter).map(drop))
        .and_then(|()| context.ref_prefix(known))
        .and_then(|_| context.compress2(&mut packed, content))
        .map_err(|code| anyhow!("cannot compress the patch: {}", zstd_safe::get_error_name(code)))?;
    Ok(packed)
}

pub(super) fn decompress(known: &[u8], packed: &[u8], limit: u64) -> Result<Vec<u8>> {
    let length = zstd_safe::get_frame_content_size(packed).ok().flatten().filter(|length| *length <= limit);
    let (mut context, mut content) =
        (DCtx::create(), Vec::with_capacity(length.with_context(malformed_patch)? as usize));
    context
        .ref_prefix(known)
        .and_then(|_| context.decompress(&mut content, packed))
        .ok()
        .with_context(malformed_patch)?;
    Ok(content)
}
