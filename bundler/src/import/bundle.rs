//! Packs, probes and unpacks a bundle of any form.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use knarr::archive::{Archive, PackOptions, Packer};
use knarr::internal::archive::{Content, Entry, Feed, FolderFeed, PackerExt};
use knarr::internal::fsx;

use super::file::Contents;
use super::format::Format;
use super::listing::Listed;
use super::{folder, tar, zip};

/// A folder, or an archive of one.
#[derive(Clone, Debug)]
pub struct Bundle {
    pub path: PathBuf,
    /// How many top folders of an archive are taken off its names.
    pub strip: u32,
}

impl From<PathBuf> for Bundle {
    fn from(path: PathBuf) -> Self {
        Self { path, strip: 0 }
    }
}

impl Bundle {
    /// Reads the archive through, or gives `None` for a folder.
    fn list(&self) -> Result<Option<Listed>> {
        let mut listed = match Format::of(&self.path)? {
            Format::Folder => {
                ensure!(self.strip == 0, "it is a folder, and `strip` is for archives; name the folder within it");
                return Ok(None);
            }
            Format::Tar(compression) => tar::open(&self.path, compression)?,
            Format::Zip => zip::open(&self.path)?,
            #[cfg(feature = "znippy")]
            Format::Znippy => super::znippy::open(&self.path)?,
        };
        listed.strip(self.strip)?;
        Ok(Some(listed))
    }
}

/// The entries of the bundle's tree.
pub fn feed(bundle: &Bundle) -> Result<Box<dyn Feed>> {
    Ok(match bundle.list()? {
        Some(listed) => Box::new(listed.into_feed()),
        None => Box::new(FolderFeed::new(&bundle.path)?),
    })
}

struct Without<'a>(Box<dyn Feed>, &'a BTreeSet<Vec<u8>>);

impl Feed for Without<'_> {
    fn next_entry(&mut self) -> Result<Option<(Entry, Content)>> {
        let mut entries = std::iter::from_fn(|| self.0.next_entry().transpose());
        entries.find(|next| !next.as_ref().is_ok_and(|(entry, _)| self.1.contains(&entry.path))).transpose()
    }

    fn read_at(&mut self, buf: &mut [u8], offset: u64) -> Result<()> {
        self.0.read_at(buf, offset)
    }
}

/// Adds the bundle's tree as a part, without the files that are `left_out`.
pub fn add_bundle(packer: &mut Packer, part: &str, bundle: &Bundle, left_out: &BTreeSet<Vec<u8>>) -> Result<()> {
    let added = feed(bundle).and_then(|feed| packer.add_feed(part, &mut Without(feed, left_out)));
    added.with_context(|| format!("cannot pack the bundle {}", bundle.path.display()))
}

/// Looks through a bundle, and at the `wanted` files in it. Fails for one that could not be packed.
pub fn probe(bundle: &Bundle, wanted: &[&str]) -> Result<Contents> {
    let probed = bundle.list().and_then(|listed| match listed {
        Some(listed) => listed.probe(wanted),
        None => folder::probe(&bundle.path, wanted),
    });
    probed.with_context(|| format!("cannot use the bundle {}", bundle.path.display()))
}

/// Makes `to`, which must not exist, the tree that an installer would unfold from this bundle.
pub fn unpack(bundle: &Bundle, to: &Path) -> Result<()> {
    let folder = std::path::absolute(to)?.parent().unwrap_or(to).to_owned();
    fsx::make_dir(&folder, 0o755)?;
    let mut file = tempfile::tempfile_in(&folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    let mut packer = Packer::new(&mut file, &[], PackOptions::default().with_level(1))?;
    add_bundle(&mut packer, "bundle", bundle, &BTreeSet::new())?;
    packer.finish("bundle", "0.0.0", "any", |_| Ok(Vec::new()))?;
    Ok(Archive::from_source(Arc::new(file))?.unfold_part("bundle", to, &|_| {})?)
}

/// The bundle itself if it is a folder, and else its tree, unpacked into the empty folder `scratch`.
pub(crate) fn as_folder(bundle: &Bundle, scratch: &Path) -> Result<PathBuf> {
    if bundle.path.is_dir() {
        return Ok(bundle.path.clone());
    }
    let tree = scratch.join("bundle");
    unpack(bundle, &tree).map(|()| tree)
}
