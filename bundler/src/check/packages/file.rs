//! A carried package file.

use std::path::{Path, PathBuf};

use knarr::internal::packages::{Format, Package};

use crate::stub::Arch;

pub struct PackageFile {
    pub(super) path: PathBuf,
    pub package: Package,
    /// How much of the file comes before its payload.
    pub(super) header_bytes: u64,
    /// All that it installs, relative to `/`.
    pub(super) contents: Vec<PathBuf>,
    /// The text of its scripts.
    pub(super) scripts: String,
}

impl PackageFile {
    /// Whether it has a file of this name in any folder, or a script that names the path: scripts make links such as
    /// `/usr/bin/java`. One whose contents could not be read may have anything.
    pub fn may_supply(&self, path: &Path) -> bool {
        let named = |word: &str| Path::new(word).file_name() == path.file_name();
        self.contents.iter().any(|file| file.file_name() == path.file_name())
            || self.scripts.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace).any(named)
            || self.contents.is_empty() && self.package.format == Format::Deb
    }
}

pub fn fits(package: &Package, arch: Arch) -> bool {
    ["all", "noarch", arch.name(), arch.debian_name()].contains(&package.arch.as_str())
}
