//! Finds the pages of the base that resemble a frame, wherever they have moved.
//!
//! An anchor is a hash of 64 bytes that happens to be small, so the same content has the same anchors at any offset.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;

use anyhow::Result;

use super::delta::{MOST_PAGES, PAGE, Pages};
use crate::archive::{Archive, Frame, thread_pool};
use crate::event::Events;
use crate::sha256::Sha256;

/// Anchors lie this far apart on average, or further where there would be more than [`MOST_ANCHORS`].
const SPACING: u64 = 512;
const MOST_ANCHORS: u64 = 4 << 20;

pub(super) struct Anchors {
    gear: [u64; 256],
    spacing: u64,
    /// Each anchor of the base with its page, sorted.
    known: Vec<(u64, u32)>,
}

impl Anchors {
    pub fn of(base: &Archive, events: &Events) -> Result<Self> {
        let frames = base.frames();
        let gear =
            |byte| Sha256::digest([byte as u8]).iter().fold(0, |number: u64, byte| number << 8 | u64::from(*byte));
        let spacing = SPACING.max(frames.last().map_or(0, |last| last.tar.end) / MOST_ANCHORS);
        let mut anchors = Self { gear: std::array::from_fn(gear), spacing, known: Vec::new() };
        let (next, known) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        let stop = || next.store(frames.len(), std::sync::atomic::Ordering::Relaxed);
        thread_pool::run(thread_pool::size(frames.len()), stop, || {
            while let Some((_, frame)) = thread_pool::next_item(frames, &next) {
                let found = anchors.scan(&base.read_frame(frame)?, frame.tar.start);
                thread_pool::lock(&known).extend(found);
                events.progress(frame.packed.end - frame.packed.start);
            }
            anyhow::Ok(())
        })?;
        anchors.known = std::mem::take(&mut thread_pool::lock(&known));
        anchors.known.sort_unstable();
        Ok(anchors)
    }

    /// The anchors of content that lies at `start` in its tar, with their pages.
    fn scan(&self, content: &[u8], start: u64) -> Vec<(u64, u32)> {
        let (mut found, mut hash, small) = (Vec::new(), 0_u64, u64::MAX / self.spacing);
        for (at, byte) in content.iter().enumerate() {
            hash = (hash << 1).wrapping_add(self.gear[usize::from(*byte)]);
            if hash < small {
                found.push((hash, ((start + at as u64) / PAGE) as u32));
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// The pages to compress `content` against. `guess` is where in the base it would be, had nothing moved.
    pub fn pages_like(&self, content: &[u8], guess: Range<u64>) -> Pages {
        let places = |(anchor, _): &(u64, u32)| {
            let from = &self.known[self.known.partition_point(|(known, _)| known < anchor)..];
            &from[..from.partition_point(|(known, _)| known == anchor)]
        };
        let anchors = self.scan(content, 0);
        let mut hits: Vec<_> = anchors.iter().map(places).filter(|places| !places.is_empty()).collect();
        // What the base has only once chooses its page first, and what it has often then adds none without need.
        hits.sort_by_key(|places| places.len());
        let mut votes = BTreeMap::<u32, u64>::new();
        for places in &hits {
            let chosen = places.iter().take(256).find(|(_, page)| votes.contains_key(page));
            *votes.entry(chosen.unwrap_or(&places[0]).1).or_default() += 1;
        }
        // A lone anchor saves too little to be worth decompressing a frame for.
        let near = |page: u32| votes.range(page.saturating_sub(8)..=page + 8).map(|(_, votes)| votes).sum::<u64>();
        let mut ranked: Vec<u32> =
            votes.keys().copied().filter(|page| near(*page) * self.spacing > 2 * SPACING).collect();
        ranked.sort_by_key(|page| std::cmp::Reverse(votes[page]));
        let beside = ranked.iter().flat_map(|page| [page.saturating_sub(1), page + 1]);
        let guessed = (guess.start / PAGE..guess.end.div_ceil(PAGE)).filter(|_| hits.len() <= anchors.len() / 2 + 8);
        let mut pages = BTreeSet::new();
        for page in ranked.iter().copied().chain(beside).chain(guessed.map(|page| page as u32)) {
            pages.extend((pages.len() < MOST_PAGES).then_some(page));
        }
        pages.into()
    }
}

/// Where in the base's part of the same name a frame of `new` would lie.
pub(super) fn counterpart(base: &Archive, new: &Archive, frame: &Frame) -> Option<Range<u64>> {
    let start = |archive: &Archive, part| {
        archive.frames()[archive.frames().partition_point(|frame| frame.part < part)].tar.start
    };
    let name = &new.parts().get(frame.part)?.name;
    let part = base.parts().iter().position(|part| part.name == *name)?;
    let moved = |at: u64| (at - start(new, frame.part) + start(base, part)).min(start(base, part + 1));
    Some(moved(frame.tar.start)..moved(frame.tar.end))
}
