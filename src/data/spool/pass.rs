//! Bringing a spool into line with the data.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use fs_err::File;
use rustix::fs::FileType;

use super::folder::{self, INDEX, STAMPS};
use super::index::{self, Place};
use crate::backup::Compressor;
use crate::data::draft;
use crate::data::survey::{Extent, LARGE_FILE_BYTES, Tree};
use crate::dir::{self, Dir, NameOf, Packer, Stamps, Step};
use crate::fsx;

/// What an app writes in this time is left to the last pass. Each pass looks at every file.
const SHORT_PASS: Duration = Duration::from_secs(30);

pub(in crate::data) struct Spooler<'a> {
    pub spool: &'a Dir,
    pub extent: &'a Extent,
    /// The name of the data folder in the tar.
    pub top: &'a Path,
    pub name_of: NameOf<'a>,
}

impl Spooler<'_> {
    /// Does all that can be done while the app runs.
    pub fn draft(&mut self) -> Result<()> {
        let stamps = draft::catch_up(SHORT_PASS, |stamps| {
            stamps.begin_pass();
            Ok(self.pass(stamps, true)?.is_some())
        })?;
        Ok(fs_err::write(self.spool.path().join(STAMPS), stamps.to_bytes())?)
    }

    /// The app is stopped. Gives the devices that are left out.
    pub fn finish(&mut self) -> Result<Vec<PathBuf>> {
        let mut stamps = Stamps::from_bytes(&std::fs::read(self.spool.path().join(STAMPS)).unwrap_or_default());
        Ok(self.pass(&mut stamps, false)?.unwrap_or_default())
    }

    /// Gives the devices, unless a draft has not reached its end.
    fn pass(&mut self, stamps: &mut Stamps, is_draft: bool) -> Result<Option<Vec<PathBuf>>> {
        let Self { spool, extent, top, .. } = *self;
        let number = (0..).take_while(|number| folder::frames(spool, *number).exists()).count() as u64;
        let [index, new_index] = [INDEX, "new-index"].map(|name| spool.path().join(name));
        let mut pass = Pass {
            spool,
            extent,
            top,
            number,
            is_draft,
            stamps,
            packer: Packer::new(self.name_of),
            earlier: index.exists().then(|| index::Reader::open(&index)).transpose()?,
            index: BufWriter::new(File::create(&new_index)?),
            frames: Compressor::new(File::create(folder::frames(spool, number))?),
            written: 0,
            entry: Vec::new(),
        };
        let is_complete = match pass.add_tree(extent.trees.first().context("the data folder is gone")?) {
            Err(error) if is_draft && !is_fatal(&error) => false,
            added => added.map(|()| true)?,
        };
        pass.frames.flush()?;
        pass.index.flush()?;
        fsx::remove(&index)?;
        fs_err::rename(new_index, index)?;
        Ok(is_complete.then_some(pass.packer.devices))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot write the snapshot: {0}")]
struct SpoolError(std::io::Error);

/// Whether not even a draft can go on.
fn is_fatal(error: &anyhow::Error) -> bool {
    error.is::<SpoolError>() || dir::is_out_of_room(error)
}

struct Pass<'a> {
    spool: &'a Dir,
    extent: &'a Extent,
    top: &'a Path,
    number: u64,
    is_draft: bool,
    stamps: &'a mut Stamps,
    packer: Packer<'a>,
    earlier: Option<index::Reader>,
    index: BufWriter<File>,
    frames: Compressor<File>,
    /// How much has gone into `frames`.
    written: u64,
    /// The entry at hand, as the tar has it.
    entry: Vec<u8>,
}

impl Pass<'_> {
    /// What lies behind an owned link stands in the link's place.
    fn add_tree(&mut self, tree: &Tree) -> Result<()> {
        let root = PathBuf::from_iter(self.top.iter().chain(&tree.path));
        self.entry.clear();
        self.packer.add_folder(&mut self.entry, &tree.root, &root)?;
        let earlier = self.earlier_place(&root)?;
        self.keep_entry(&root, earlier, false)?;
        dir::walk(&tree.root, |step| {
            if step.left.is_some() {
                return Ok(false);
            }
            let is_link = step.entry.stat.kind() == FileType::Symlink;
            if let Some(behind) = self.extent.trees.iter().find(|it| is_link && it.path == tree.path.join(step.path)) {
                return self.add_tree(behind).map(|()| false);
            }
            let is_held = tree.holds(&step);
            // A draft leaves what it cannot read to the last pass.
            match self.add(&step, &root.join(step.path), is_held) {
                Err(error) if self.is_draft && !is_fatal(&error) => Ok(false),
                added => added.map(|()| is_held).with_context(|| step.parent.failed("back up", &step.entry.name)),
            }
        })
    }

    fn add(&mut self, step: &Step, name: &Path, is_held: bool) -> Result<()> {
        let (stat, earlier) = (&step.entry.stat, self.earlier_place(name)?);
        self.entry.clear();
        if !is_held {
            step.entry.is_mount.then(|| self.packer.add_mount_point(&mut self.entry, stat, name)).transpose()?;
            return self.keep_entry(name, earlier, false);
        }
        let is_file = stat.kind() == FileType::RegularFile;
        let is_large = is_file && stat.size >= LARGE_FILE_BYTES && self.packer.first_name(stat, name).is_none();
        // Which name of a hard link comes first can change with no trace in its times.
        let may_have_stamp = is_large || stat.links == 1 || stat.is_dir();
        let is_current = self.stamps.take(name, stat) && may_have_stamp && earlier.is_some();
        let gets_stamp = self.is_draft && may_have_stamp && (is_current || self.stamps.can_trust(step.parent, stat));
        if let Some(place) = earlier.as_ref().filter(|_| is_current) {
            self.note(name, place)?;
        } else if is_large {
            dir::mirror_file(step.parent, step.entry, self.spool, folder::copy_name(name).as_ref())?;
            // So the frames on both sides of it can be used as they are.
            self.frames.end_frame().map_err(SpoolError)?;
            self.note(name, &Place::Copy)?;
        } else {
            self.packer.add(&mut self.entry, step, name)?;
            self.keep_entry(name, earlier, gets_stamp)?;
        }
        if gets_stamp {
            self.stamps.insert(name, stat);
        }
        Ok(())
    }

    fn earlier_place(&mut self, name: &Path) -> Result<Option<Place>> {
        Ok(self.earlier.as_mut().map(|index| index.find(name)).transpose().map_err(SpoolError)?.flatten())
    }

    /// Compresses the entry at hand, unless an earlier pass has the same. One that has a stamp needs no digest.
    fn keep_entry(&mut self, name: &Path, earlier: Option<Place>, has_stamp: bool) -> Result<()> {
        if self.entry.is_empty() {
            return Ok(());
        }
        let digest = (!has_stamp).then(|| blake3::hash(&self.entry));
        let place = match earlier {
            Some(place @ Place::Frames { digest: same, .. }) if same == digest && same.is_some() => place,
            _ => {
                self.frames.write_all(&self.entry).map_err(SpoolError)?;
                let range = self.written..self.written + self.entry.len() as u64;
                self.written = range.end;
                Place::Frames { pass: self.number, range, digest }
            }
        };
        self.note(name, &place)
    }

    fn note(&mut self, name: &Path, place: &Place) -> Result<()> {
        Ok(index::write(&mut self.index, name, place).map_err(SpoolError)?)
    }
}
