//! A carried package file.

use std::path::PathBuf;

use knarr::internal::packages::Package;

use crate::stub::Arch;

pub struct PackageFile {
    pub(super) path: PathBuf,
    pub(super) package: Package,
    /// How much of the file comes before its payload.
    pub(super) header_bytes: u64,
    /// All that it installs, relative to `/`.
    pub(super) contents: Vec<PathBuf>,
    /// The text of its scripts.
    pub(super) scripts: String,
}

pub fn fits(package: &Package, arch: Arch) -> bool {
    ["all", "noarch", arch.name(), arch.debian_name()].contains(&package.arch.as_str())
}
