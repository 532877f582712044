//! What a package says of itself, whatever its format.

use std::cmp::Ordering;
use std::path::PathBuf;

use crate::stub::Arch;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Deb,
    Rpm,
}

pub struct Package {
    pub(super) format: Format,
    pub name: String,
    pub(super) version: String,
    pub arch: String,
    /// The names that it answers to, its own included, each with its version if it has one.
    pub(super) provides: Vec<(String, Option<String>)>,
    pub(super) dependencies: Vec<Dependency>,
}

/// A dependency, which any one of its alternatives meets.
pub(super) struct Dependency {
    pub(super) written: String,
    pub(super) alternatives: Vec<Alternative>,
}

pub(super) struct Alternative {
    pub(super) name: String,
    /// A version, and how the provider's may compare with it.
    pub(super) bound: Option<(String, Vec<Ordering>)>,
}

pub struct PackageFile {
    pub(super) path: PathBuf,
    pub(super) package: Package,
}

impl Package {
    pub fn fits(&self, arch: Arch) -> bool {
        ["all", "noarch", arch.name(), arch.debian_name()].contains(&self.arch.as_str())
    }
}
