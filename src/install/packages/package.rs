//! What a package says of itself, whatever its format.

use std::cmp::Ordering;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// What is added to the name of a package file that is cut off before its payload.
pub const HEADER_SUFFIX: &str = ".header";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Deb,
    Rpm,
}

impl Format {
    pub const ALL: [Self; 2] = [Self::Deb, Self::Rpm];

    /// The format that a file's name shows.
    pub fn of(path: &Path) -> Option<Self> {
        Self::ALL.into_iter().find(|format| path.extension() == Some(format.extension().as_ref()))
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Deb => "deb",
            Self::Rpm => "rpm",
        }
    }

    /// The program that installs it.
    pub fn program(self) -> &'static str {
        match self {
            Self::Deb => "dpkg",
            Self::Rpm => "rpm",
        }
    }
}

pub struct Package {
    pub format: Format,
    pub name: String,
    pub version: String,
    pub arch: String,
    pub relations: Relations,
}

#[derive(Default)]
pub struct Relations {
    /// The names that it answers to, its own included, each with its version if it has one.
    pub provides: Vec<(String, Option<String>)>,
    pub depends: Vec<Dependency>,
    /// What cannot be installed beside it.
    pub conflicts: Vec<Dependency>,
    /// What is removed when it is installed.
    pub supersedes: Vec<Dependency>,
}

/// A relation to other packages, which any one of its alternatives meets.
#[derive(Clone)]
pub struct Dependency {
    pub written: String,
    pub alternatives: Vec<Alternative>,
}

#[derive(Clone)]
pub struct Alternative {
    pub name: String,
    /// A version, and how the provider's may compare with it.
    pub bound: Option<(String, Vec<Ordering>)>,
}

/// Compares rpm's versions as a dependency does: a release counts only where both sides have one.
pub fn compare_rpm(left: &str, right: &str) -> Ordering {
    let both = left.contains('-') && right.contains('-');
    let [left, right] = [left, right].map(|it| it.split_once('-').filter(|_| !both).map_or(it, |(version, _)| version));
    rpm_version::rpm_evr_compare(left, right)
}
