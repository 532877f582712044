//! What checking a machine of any kind gives.

use std::collections::BTreeSet;

use knarr::internal::packages::Package;
use knarr::internal::product::MachineSpec;

use crate::check::packages::PackageFile;
use crate::project::Source;

pub struct Checked {
    pub spec: MachineSpec,
    /// By their names in the installer.
    pub parts: Vec<(String, Source)>,
    /// The keys of the vars that it gives once it is up.
    pub outputs: BTreeSet<String>,
    pub packages: Vec<PackageFile>,
    /// The image's own packages, where they can be known.
    pub installed: Option<Vec<Package>>,
}

impl Checked {
    pub fn of(spec: MachineSpec) -> Self {
        Self { spec, parts: Vec::new(), outputs: BTreeSet::new(), packages: Vec::new(), installed: None }
    }
}
