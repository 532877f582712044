//! App bundles: a folder, or a tar that is plain or compressed with gzip or zstd. The content decides, not the name.

mod folder;
mod listing;
mod tar;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use knarr::archive::{Archive, PackOptions, Packer};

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
}

impl Form {
    fn of(bundle: &Path) -> Result<Self> {
        let meta = fs_err::metadata(bundle)?;
        if meta.is_dir() {
            return Ok(Self::Folder);
        }
        ensure!(meta.is_file() && meta.len() > 0, "it is empty, or neither a folder nor a regular file");
        Ok(match head(bundle)?[..] {
            [0x1f, 0x8b, ..] => Self::Tar(tar::Packing::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Tar(tar::Packing::Zstd),
            _ => Self::Tar(tar::Packing::Plain),
        })
    }
}

fn head(file: &Path) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    fs_err::File::open(file)?.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

/// Adds the bundle's tree as a part.
pub fn add_bundle(packer: &mut Packer, part: &str, bundle: &Path) -> Result<()> {
    let added = Form::of(bundle).and_then(|form| match form {
        Form::Folder => packer.add_path(part, bundle),
        Form::Tar(packing) => packer.add_feed(part, &mut tar::open(bundle, packing)?.into_feed()),
    });
    added.with_context(|| format!("cannot pack the bundle {}", bundle.display()))
}

/// Looks at those of `wanted` that are regular files, or links that lead to one without leaving the bundle.
/// Fails for a bundle that could not be packed.
pub fn probe(bundle: &Path, wanted: &[&str]) -> Result<BTreeMap<String, Probed>> {
    let probed = Form::of(bundle).and_then(|form| match form {
        Form::Folder => folder::probe(bundle, wanted),
        Form::Tar(packing) => tar::open(bundle, packing)?.probe(wanted),
    });
    probed.with_context(|| format!("cannot use the bundle {}", bundle.display()))
}

/// Makes `to`, which must not exist, the tree that an installer would unfold from this bundle.
pub fn unpack(bundle: &Path, to: &Path) -> Result<()> {
    let folder = std::path::absolute(to)?.parent().unwrap_or(to).to_owned();
    knarr::fsx::make_dir(&folder, 0o755)?;
    let mut file = tempfile::tempfile_in(&folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    let mut packer = Packer::new(&mut file, &[], PackOptions { level: 1, ..PackOptions::default() })?;
    add_bundle(&mut packer, "bundle", bundle)?;
    packer.finish("bundle", "0.0.0", "any", |_| Ok(Vec::new()))?;
    Ok(Archive::from_source(Arc::new(file))?.unfold_part("bundle", to, &|_| {})?)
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
