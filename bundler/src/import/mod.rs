//! App bundles: a folder, a tar that is plain or compressed with gzip or zstd, or a `.znippy` file.

mod folder;
mod listing;
mod tar;
#[cfg(feature = "znippy")]
mod znippy;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use fs_err::os::unix::fs::FileExt;
use knarr::archive::{Archive, PackOptions, Packer};

pub(crate) use folder::programs_in;

/// How much of a file [`probe`] returns.
const HEAD_BYTES: u64 = 4096;

/// A regular file in a bundle.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probed {
    pub mode: u32,
    /// Its first 4 KiB.
    pub head: Vec<u8>,
}

enum Form {
    Folder,
    Tar(tar::Packing),
    #[cfg(feature = "znippy")]
    Znippy,
}

impl Form {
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
            [0x1f, 0x8b, ..] => Self::Tar(tar::Packing::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Tar(tar::Packing::Zstd),
            _ => Self::Tar(tar::Packing::Plain),
        })
    }
}

/// The first 4 KiB of a file, which tell what kind it is.
pub(crate) fn head(file: &Path) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    fs_err::File::open(file)?.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

/// Adds the bundle's tree as a part.
pub fn add_bundle(packer: &mut Packer, part: &str, bundle: &Path) -> Result<()> {
    let added = Form::of(bundle).and_then(|form| match form {
        Form::Folder => packer.add_path(part, bundle),
        Form::Tar(packing) => packer.add_feed(part, &mut tar::open(bundle, packing)?.into_feed()),
        #[cfg(feature = "znippy")]
        Form::Znippy => packer.add_feed(part, &mut znippy::open(bundle)?.into_feed()),
    });
    added.with_context(|| format!("cannot pack the bundle {}", bundle.display()))
}

/// Looks at those of `wanted` that are regular files, or links that lead to one without leaving the bundle.
/// Fails for a bundle that could not be packed.
pub fn probe(bundle: &Path, wanted: &[&str]) -> Result<BTreeMap<String, Probed>> {
    let probed = Form::of(bundle).and_then(|form| match form {
        Form::Folder => folder::probe(bundle, wanted),
        Form::Tar(packing) => tar::open(bundle, packing)?.probe(wanted),
        #[cfg(feature = "znippy")]
        Form::Znippy => znippy::open(bundle)?.probe(wanted),
    });
    probed.with_context(|| format!("cannot use the bundle {}", bundle.display()))
}

/// Makes `to`, which must not exist, the tree that an installer would unfold from this bundle.
pub fn unpack(bundle: &Path, to: &Path) -> Result<()> {
    let folder = std::path::absolute(to)?.parent().unwrap_or(to).to_owned();
    knarr::internal::fsx::make_dir(&folder, 0o755)?;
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

/// Where `path` leads once links are followed; nowhere if it leaves the bundle or goes round in circles.
fn resolve(path: &str, read_link: impl Fn(&[u8]) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    let backwards = |path: &[u8]| path.rsplit(|byte| *byte == b'/').map(<[u8]>::to_vec).collect::<Vec<_>>();
    let (mut ahead, mut behind, mut hops) = (backwards(path.as_bytes()), Vec::new(), 0..40);
    while let Some(name) = ahead.pop() {
        match &name[..] {
            b"" | b"." => continue,
            b".." => drop(behind.pop()?),
            _ => behind.push(name),
        }
        if let Some(target) = read_link(&behind.join(&b'/')) {
            hops.next().filter(|_| !target.starts_with(b"/"))?;
            behind.pop();
            ahead.extend(backwards(&target));
        }
    }
    Some(behind.join(&b'/'))
}

/// A name from a bundle, for a message.
fn show(name: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(name))
}
