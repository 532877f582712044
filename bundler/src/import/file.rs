//! Looking at one file of a bundle, in whatever form the bundle comes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::program::Program;
use super::sensitive::Sensitive;

/// How much of a file [`head`] returns.
pub(super) const HEAD_BYTES: u64 = 4096;

/// How many programs are offered in place of one that is missing, and from how deep in the bundle.
pub(super) const MAX_PROGRAMS: usize = 8;
pub(super) const PROGRAM_DEPTH: usize = 3;

/// What a look through a bundle found.
#[derive(Default)]
pub struct Contents {
    /// Those of the wanted paths that are regular files, or links that lead to one without leaving the bundle.
    pub files: BTreeMap<String, Probed>,
    pub sensitive: Sensitive,
    /// The folders that all of an archive lies in, if a wanted file that is missing would be found without them.
    pub top_folders: Vec<String>,
    /// A few of its executables, if a wanted file is missing.
    pub programs: Vec<String>,
    /// Every symbolic link, with its target.
    pub links: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The wanted files, the commands and the libraries, by their paths without links.
    pub code: BTreeMap<Vec<u8>, Program>,
}

impl Contents {
    /// Where `path` leads once links are followed.
    pub fn follow(&self, path: &[u8]) -> Destination {
        follow(path, |path| self.links.get(path).cloned())
    }
}

/// Where a path of a bundle leads.
#[derive(Debug, PartialEq)]
pub enum Destination {
    Inside(Vec<u8>),
    /// An absolute path, or one from the bundle that starts with `..`.
    Outside(PathBuf),
    Circle,
}

/// A regular file in a bundle.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probed {
    pub mode: u32,
    /// Its first 4 KiB.
    pub head: Vec<u8>,
}

/// The first 4 KiB of a file, which tell what kind it is.
pub(crate) fn head(file: &Path) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    fs_err::File::open(file)?.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

/// The mode of a file that its archive gives none, by its first bytes: programs must still run.
pub(super) fn implied_mode(head: &[u8]) -> u32 {
    if head.starts_with(b"#!") || head.starts_with(b"\x7fELF") { 0o755 } else { 0o644 }
}

/// Where `path` leads once links are followed; nowhere if it leaves the bundle or goes round in circles.
pub(super) fn resolve(path: &str, read_link: impl Fn(&[u8]) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    match follow(path.as_bytes(), read_link) {
        Destination::Inside(path) => Some(path),
        _ => None,
    }
}

fn follow(path: &[u8], read_link: impl Fn(&[u8]) -> Option<Vec<u8>>) -> Destination {
    let backwards = |path: &[u8]| path.rsplit(|byte| *byte == b'/').map(<[u8]>::to_vec).collect::<Vec<_>>();
    let outside = |first: Vec<u8>, ahead: Vec<Vec<u8>>| {
        Destination::Outside([first].into_iter().chain(ahead.into_iter().rev()).map(OsString::from_vec).collect())
    };
    let (mut ahead, mut behind, mut hops) = (backwards(path), Vec::new(), 0..40);
    while let Some(name) = ahead.pop() {
        match &name[..] {
            b"" | b"." => continue,
            b".." if behind.is_empty() => return outside(name, ahead),
            b".." => drop(behind.pop()),
            _ => behind.push(name),
        }
        match read_link(&behind.join(&b'/')) {
            None => {}
            Some(_) if hops.next().is_none() => return Destination::Circle,
            Some(target) if target.starts_with(b"/") => return outside(target, ahead),
            Some(target) => {
                behind.pop();
                ahead.extend(backwards(&target));
            }
        }
    }
    Destination::Inside(behind.join(&b'/'))
}

/// A name from a bundle, for a message.
pub(super) fn show(name: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(name))
}

impl Program {
    pub fn of_file(path: &Path) -> anyhow::Result<Option<Self>> {
        Self::read(&head(path)?, || Ok(std::fs::File::open(path)?))
    }
}
