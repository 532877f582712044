//! Bringing a spool into line with the data.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use rustix::fs::FileType;

use super::folder::{self, STAMPS};
use super::index::Place;
use super::reserve::{NoRoom, Reserve};
use super::store::{LARGE_BYTES, NewEntry, SpoolError, Store};
use crate::data::draft;
use crate::data::survey::{Extent, Tree};
use crate::dir::{self, Dir, NameOf, Packer, Prefetcher, Reflinks, Stamps, Step};

/// What an app writes in this time is left to the last pass. Each pass looks at every file.
const SHORT_PASS: Duration = Duration::from_secs(30);
/// A file that has been left alone for this long is unlikely to change before the app stops.
const AT_REST: Duration = Duration::from_secs(3600);
/// More than a spool takes for an entry that has no content.
const HEADER_BYTES: u64 = 512;

pub(in crate::data) struct Spooler<'a> {
    pub spool: &'a Dir,
    pub extent: &'a Extent,
    /// The name of the data folder in the tar.
    pub top: &'a Path,
    pub name_of: NameOf<'a>,
}

#[derive(Default)]
pub(in crate::data) struct Draft {
    /// The folders that lead to links and mounts, if it has seen all.
    pub leading_out: Option<HashSet<PathBuf>>,
    /// The room that the last pass may take for what was left to it.
    pub deferred: u64,
}

/// What a pass has met. The paths of the folders are from the data folder.
struct Seen {
    devices: Vec<PathBuf>,
    leading_out: HashSet<PathBuf>,
}

impl<'a> Spooler<'a> {
    /// Does all that can be done while the app runs. It leaves room for the bytes that are `promised` to other apps.
    pub fn draft(&mut self, promised: u64) -> Result<Draft> {
        let (mut reserve, mut draft) = (Reserve::of(self.spool, promised)?, Draft::default());
        let stamps = draft::catch_up(SHORT_PASS, |stamps| {
            loop {
                stamps.begin_pass();
                let leading_out = self.pass(stamps, Some(&mut reserve))?.map(|seen| seen.leading_out);
                if let Some(deferred) = reserve.end_pass()? {
                    draft = Draft { leading_out, deferred };
                    return Ok(draft.leading_out.is_some());
                }
            }
        })?;
        fs_err::write(self.spool.path().join(STAMPS), stamps.to_bytes())?;
        Ok(draft)
    }

    /// The app is stopped. Gives the devices that are left out.
    pub fn finish(&mut self) -> Result<Vec<PathBuf>> {
        let mut stamps = Stamps::from_bytes(&std::fs::read(self.spool.path().join(STAMPS)).unwrap_or_default());
        Ok(self.pass(&mut stamps, None)?.map(|seen| seen.devices).unwrap_or_default())
    }

    /// A draft gives nothing if it has not reached its end.
    fn pass(&mut self, stamps: &mut Stamps, reserve: Option<&mut Reserve<'a>>) -> Result<Option<Seen>> {
        let Self { spool, extent, top, .. } = *self;
        let data = extent.trees.first().context("the data folder is gone")?;
        let (packer, store) = (Packer::new(self.name_of), Store::begin(spool)?);
        let mut pass = Pass {
            spool,
            extent,
            top,
            reserve,
            stamps,
            packer,
            store,
            reflinks: Reflinks::default(),
            prefetcher: Prefetcher::default(),
            leading_out: HashSet::new(),
        };
        let is_complete = match pass.add_tree(data) {
            Err(error) if pass.is_draft() && !is_fatal(&error) => false,
            added => added.map(|()| true)?,
        };
        pass.store.finish(spool)?;
        Ok(is_complete.then_some(Seen { devices: pass.packer.devices, leading_out: pass.leading_out }))
    }
}

/// Whether not even a draft can go on.
fn is_fatal(error: &anyhow::Error) -> bool {
    error.is::<SpoolError>() || error.is::<NoRoom>() || dir::is_out_of_room(error)
}

fn unstamped(name: &Path) -> NewEntry<'_> {
    NewEntry { name, stamp: None, compares: true }
}

struct Pass<'a, 'b> {
    spool: &'a Dir,
    extent: &'a Extent,
    top: &'a Path,
    /// Only a draft has one.
    reserve: Option<&'a mut Reserve<'b>>,
    stamps: &'a mut Stamps,
    packer: Packer<'a>,
    store: Store,
    reflinks: Reflinks,
    prefetcher: Prefetcher,
    leading_out: HashSet<PathBuf>,
}

impl Pass<'_, '_> {
    fn is_draft(&self) -> bool {
        self.reserve.is_some()
    }

    /// What lies behind an owned link stands in the link's place.
    fn add_tree(&mut self, tree: &Tree) -> Result<()> {
        let root = PathBuf::from_iter(self.top.iter().chain(&tree.path));
        self.store.add(unstamped(&root), |out| self.packer.add_folder(out, &tree.root, &root))?;
        dir::walk_ahead(&tree.root, |step| {
            if step.left.is_some() {
                return Ok(false);
            }
            let is_link = step.entry.stat.kind() == FileType::Symlink;
            if self.is_draft() && (is_link || step.entry.is_mount) {
                self.leading_out.extend(tree.path.join(step.path).ancestors().skip(1).map(Path::to_owned));
            }
            if let Some(behind) = self.extent.trees.iter().find(|it| is_link && it.path == tree.path.join(step.path)) {
                return self.add_tree(behind).map(|()| false);
            }
            let is_held = tree.holds(&step);
            // A draft leaves what it cannot read to the last pass.
            match self.add(&step, &root.join(step.path), is_held) {
                Err(error) if self.is_draft() && !is_fatal(&error) => Ok(is_held),
                added => added.map(|()| is_held).with_context(|| step.parent.failed("back up", &step.entry.name)),
            }
        })
    }

    fn add(&mut self, step: &Step, name: &Path, is_held: bool) -> Result<()> {
        let stat = &step.entry.stat;
        if !is_held {
            let mount_point = |out: &mut dyn std::io::Write| self.packer.add_mount_point(out, stat, name);
            return if step.entry.is_mount { self.store.add(unstamped(name), mount_point) } else { Ok(()) };
        }
        let is_file = stat.kind() == FileType::RegularFile;
        let is_large = is_file && stat.size >= LARGE_BYTES && self.packer.first_name(stat, name).is_none();
        if self.defers(step, is_large) {
            self.store.leave_gap()?;
            return if is_file { self.prefetcher.add(step.parent, step.entry) } else { Ok(()) };
        }
        let earlier = self.store.earlier(name)?;
        // Which name of a hard link comes first can change with no trace in its times.
        let may_have_stamp = is_large || stat.links == 1 || stat.is_dir();
        if may_have_stamp && earlier.and_then(|it| it.stamp).is_some_and(|stamp| stamp == self.stamps.of(stat)) {
            return Ok(self.store.keep(name)?);
        }
        let (is_new, has_copy) = (earlier.is_none(), earlier.is_some_and(|it| matches!(it.place, Place::Copy)));
        if !(has_copy || is_large && self.reflinks.are_possible(step.parent, self.spool)) {
            self.reserve.as_mut().map(|it| it.take(stat.disk_bytes, &mut self.store)).transpose()?;
        }
        let gets_stamp = self.is_draft() && may_have_stamp && self.stamps.can_trust(step.parent, stat);
        let stamp = gets_stamp.then(|| self.stamps.of(stat));
        if !is_large {
            let compares = stamp.is_none() && (self.is_draft() || !is_new);
            return self.store.add(NewEntry { name, stamp, compares }, |out| self.packer.add(out, step, name));
        }
        let as_copy = stat.is_sparse() || has_copy || (is_new && self.is_better_copied(step));
        self.add_large(step, NewEntry { name, stamp, compares: true }, as_copy)
    }

    fn add_large(&mut self, &Step { parent, entry: file, .. }: &Step, entry: NewEntry, as_copy: bool) -> Result<()> {
        if as_copy {
            dir::mirror_file(parent, file, self.spool, folder::copy_name(entry.name).as_ref())?;
            return Ok(self.store.add_copy(entry.name, entry.stamp)?);
        }
        self.store.add(entry, |out| self.packer.add_file(out, parent, file, entry.name))
    }

    /// With no stamp, the last pass reads an entry again. For a small one that takes as long as compressing it.
    fn defers(&mut self, step: &Step, is_large: bool) -> bool {
        let Some(reserve) = &mut self.reserve else { return false };
        !self.stamps.keeps_times(step.parent) && !is_large && reserve.defer(step.entry.stat.disk_bytes + HEADER_BYTES)
    }

    /// A copy of a large file is quicker to bring up to date than its frames are, and a reflink costs nothing.
    fn is_better_copied(&mut self, step: &Step) -> bool {
        let modified = UNIX_EPOCH + Duration::try_from(step.entry.stat.modified).unwrap_or_default();
        let is_in_use = !modified.elapsed().is_ok_and(|age| age > AT_REST);
        !self.is_draft() || is_in_use || self.reflinks.are_possible(step.parent, self.spool)
    }
}
