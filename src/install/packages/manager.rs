//! What Knarr asks of a package manager.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::package::Package;

/// A carried file, whole or only its header.
pub(super) struct Carried {
    pub path: PathBuf,
    pub package: Package,
}

/// A package that the node has.
#[derive(PartialEq)]
pub(super) struct Present {
    pub version: String,
    pub configured: bool,
    /// The site has forbidden changes to it.
    pub held: bool,
}

/// By name.
pub(super) type Database = BTreeMap<String, Present>;

#[derive(Default)]
pub(super) struct DryRun {
    /// Each package that would be removed, and the one that supersedes it.
    pub removed: Vec<(String, String)>,
    pub problems: Vec<String>,
}

/// One package's part in a run of the package manager.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Step {
    pub name: String,
    pub from: Option<String>,
    /// The version and its file. `None` for a removal.
    pub to: Option<(String, PathBuf)>,
}

impl Step {
    pub fn version(&self) -> Option<&String> {
        self.to.as_ref().map(|(version, _)| version)
    }

    pub fn file(&self) -> Option<&PathBuf> {
        self.to.as_ref().map(|(_, file)| file)
    }

    pub fn is_done(&self, database: &Database) -> bool {
        let present = database.get(&self.name);
        present.map(|it| &it.version) == self.version() && present.is_none_or(|it| it.configured)
    }
}

pub(super) trait PackageManager {
    fn read(&self, file: &Path) -> Result<Package>;

    fn database(&self) -> Result<Database>;

    /// `None` if either is no version.
    fn compare(&self, left: &str, right: &str) -> Option<Ordering>;

    /// Changes nothing, and needs neither root nor the files' payloads.
    fn dry_run(&self, files: &[&Carried]) -> Result<DryRun>;

    /// The files that others lock while they change packages.
    fn lock_files(&self) -> Result<Vec<PathBuf>>;

    /// The one of them that Knarr itself holds throughout, if the manager provides for that.
    fn frontend_lock(&self) -> Option<&'static Path>;

    /// Keeps in `backups` what [`Self::recover`] will need.
    fn back_up(&self, steps: &[Step], backups: &Path) -> Result<()>;

    fn install(&self, steps: &[Step]) -> Result<()>;

    /// Puts the database in order after an `install` that failed or was cut short. Gives the packages that it had to
    /// install without their scripts.
    fn recover(&self, steps: &[Step], backups: &Path) -> Result<Vec<String>>;
}
