//! The draft of a snapshot, which is made while the app runs and finished once it has stopped.
//!
//! Among the app's snapshots, `.TAG.new-N` is the draft of each tree, and `.TAG.new-stamps` says which files need not be
//! copied again. Nothing is ever restored from these names.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::survey::{Extent, Tree};
use crate::dir::{self, Dir, Stamps, shown};
use crate::fsx;

/// An app that writes faster than Knarr copies is never caught up with.
const MOST_PASSES: usize = 4;
/// Another pass would gain little on one that is this short.
const SHORT_PASS: Duration = Duration::from_secs(1);

pub(super) struct Draft<'a> {
    /// The folder of the app's snapshots.
    pub home: &'a Dir,
    pub tag: u64,
}

impl Draft<'_> {
    pub fn make(&self, extent: &Extent) -> Result<()> {
        self.discard()?;
        let stamps = catch_up(SHORT_PASS, |stamps| {
            let mut is_complete = true;
            self.for_each_tree(extent, |tree, copy| {
                is_complete &= dir::draft_copy(&tree.root, copy, |step| tree.holds(step), stamps)?;
                Ok(())
            })?;
            // Otherwise this would be flushed while the app is stopped.
            self.home.sync_file_system().map(|()| is_complete)
        })?;
        fsx::write(&self.stamps_path(), 0o600, stamps.to_bytes())
    }

    /// Makes an exact copy of each tree of an app that is stopped, from nothing if there is no draft. Gives their names.
    pub fn finish(&self, extent: &Extent) -> Result<Vec<String>> {
        let saved = std::fs::read(self.stamps_path());
        if saved.is_ok() { fsx::remove(&self.stamps_path()) } else { self.discard() }?;
        let mut stamps = Stamps::from_bytes(&saved.unwrap_or_default());
        self.for_each_tree(extent, |tree, copy| {
            dir::finish_copy(&tree.root, copy, |step| tree.holds(step), &mut stamps)
        })?;
        Ok((0..extent.trees.len()).map(|number| self.name(number)).collect())
    }

    /// Removes all that is left of any draft.
    fn discard(&self) -> Result<()> {
        let names = self.home.names()?;
        let mut drafts = names.iter().filter(|name| name.to_str().is_some_and(is_draft));
        drafts.try_for_each(|name| dir::remove(self.home, name).map(drop))
    }

    fn for_each_tree(&self, extent: &Extent, mut copy: impl FnMut(&Tree, &Dir) -> Result<()>) -> Result<()> {
        extent.trees.iter().enumerate().try_for_each(|(number, tree)| {
            let name = self.name(number);
            let draft = self.home.descend(name.as_ref())?.map_or_else(|| self.home.make(&name), Ok);
            draft.and_then(|draft| copy(tree, &draft)).with_context(|| {
                format!("cannot snapshot {}, which needs as much space again", shown(tree.root.path()))
            })
        })
    }

    fn name(&self, what: impl std::fmt::Display) -> String {
        format!(".{}.new-{what}", self.tag)
    }

    fn stamps_path(&self) -> PathBuf {
        self.home.path().join(self.name("stamps"))
    }
}

/// Copies the data, and then what was written meanwhile, for as long as that gets less and a pass is not `short`. `pass`
/// says whether it has reached its end.
pub(super) fn catch_up(short: Duration, mut pass: impl FnMut(&mut Stamps) -> Result<bool>) -> Result<Stamps> {
    let (mut stamps, mut last_pass) = (Stamps::default(), Duration::MAX);
    for _ in 0..MOST_PASSES {
        let started = Instant::now();
        let (is_complete, took) = (pass(&mut stamps)?, started.elapsed());
        // Without stamps, every pass reads all the data.
        if is_complete && (took < short || took > last_pass / 2 || !stamps.are_possible()) {
            break;
        }
        last_pass = took;
    }
    Ok(stamps)
}

/// Whether an entry among the snapshots is a part of a draft.
pub(super) fn is_draft(name: &str) -> bool {
    name.strip_prefix('.').and_then(|name| name.split('.').nth(1)).is_some_and(|kind| kind.starts_with("new"))
}
