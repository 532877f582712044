//! App bundles: a folder, a tar that is plain or compressed with gzip or zstd, or a `.znippy` file.

mod file;
mod folder;
mod listing;
mod sensitive;
mod tar;
#[cfg(feature = "znippy")]
mod znippy;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use fs_err::os::unix::fs::FileExt;
use knarr::archive::{Archive, PackOptions, Packer};
use knarr::internal::archive::PackerExt;
use knarr::internal::fsx;

pub(crate) use file::head;
pub use file::{Contents, Probed};
pub(crate) use folder::programs_in;
pub use sensitive::Sensitive;

enum BundleFormat {
    Folder,
    Tar(tar::Compression),
    #[cfg(feature = "znippy")]
    Znippy,
}

impl BundleFormat {
    fn of(bundle: &Path) -> Result<Self> {
        let meta = fs_err::metadata(bundle)?;
        if meta.is_dir() {
            return Ok(Self::Folder);
        }
        ensure!(meta.is_file() && meta.len() > 0, "it is empty, or neither a folder nor a regular file");
        // A .znippy file starts with whatever it stores first, and is marked only at its end.
        let mut mark = [0; 8];
        if let Some(offset) = meta.len().checked_sub(16) {
            fs_err::File::open(bundle)?.read_exact_at(&mut mark, offset)?;
        }
        if mark == *b"ZNPYMIDX" || bundle.extension().is_some_and(|extension| extension == "znippy") {
            #[cfg(feature = "znippy")]
            return Ok(Self::Znippy);
            #[cfg(not(feature = "znippy"))]
            anyhow::bail!("this knarr was built without its feature `znippy`; install it with its default features");
        }
        Ok(match head(bundle)?[..] {
            [0x1f, 0x8b, ..] => Self::Tar(tar::Compression::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Tar(tar::Compression::Zstd),
            _ => Self::Tar(tar::Compression::Plain),
        })
    }
}

/// Adds the bundle's tree as a part.
pub fn add_bundle(packer: &mut Packer, part: &str, bundle: &Path) -> Result<()> {
    let added = BundleFormat::of(bundle).and_then(|form| match form {
        BundleFormat::Folder => packer.add_path(part, bundle),
        BundleFormat::Tar(compression) => packer.add_feed(part, &mut tar::open(bundle, compression)?.into_feed()),
        #[cfg(feature = "znippy")]
        BundleFormat::Znippy => packer.add_feed(part, &mut znippy::open(bundle)?.into_feed()),
    });
    added.with_context(|| format!("cannot pack the bundle {}", bundle.display()))
}

/// Looks through a bundle, and at the `wanted` files in it. Fails for one that could not be packed.
pub fn probe(bundle: &Path, wanted: &[&str]) -> Result<Contents> {
    let probed = BundleFormat::of(bundle).and_then(|form| match form {
        BundleFormat::Folder => folder::probe(bundle, wanted),
        BundleFormat::Tar(compression) => tar::open(bundle, compression)?.probe(wanted),
        #[cfg(feature = "znippy")]
        BundleFormat::Znippy => znippy::open(bundle)?.probe(wanted),
    });
    probed.with_context(|| format!("cannot use the bundle {}", bundle.display()))
}

/// Makes `to`, which must not exist, the tree that an installer would unfold from this bundle.
pub fn unpack(bundle: &Path, to: &Path) -> Result<()> {
    let folder = std::path::absolute(to)?.parent().unwrap_or(to).to_owned();
    fsx::make_dir(&folder, 0o755)?;
    let mut file = tempfile::tempfile_in(&folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    let mut packer = Packer::new(&mut file, &[], PackOptions::default().with_level(1))?;
    add_bundle(&mut packer, "bundle", bundle)?;
    packer.finish("bundle", "0.0.0", "any", |_| Ok(Vec::new()))?;
    Ok(Archive::from_source(Arc::new(file))?.unfold_part("bundle", to, &|_| {})?)
}

/// The bundle itself if it is a folder, and else its tree, unpacked into the empty folder `scratch`.
pub(crate) fn as_folder(bundle: &Path, scratch: &Path) -> Result<PathBuf> {
    if bundle.is_dir() {
        return Ok(bundle.to_owned());
    }
    let tree = scratch.join("bundle");
    unpack(bundle, &tree).map(|()| tree)
}
