//! A manifest and its flow, checked and ready to be packed or run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use knarr::internal::archive::{Content, Entry};
use knarr::internal::needs::Needs;
use knarr::internal::packages::ListedPackage;
use knarr::internal::product::{Product, part};
use knarr::orchestration::{Flow, Step};
use knarr::product::ComponentSpec;

use crate::import::Bundle;

/// The manifest's usual name, which a folder stands for.
pub const MANIFEST: &str = "knarr.ron";

/// What [`crate::check::load`] gives.
#[derive(Default)]
pub struct Project {
    /// Holds only the machines, apps and modules that the flow uses.
    pub product: Product,
    /// Every app of the manifest, used or not, with its bundle.
    pub catalogue: BTreeMap<String, (ComponentSpec, Option<PathBuf>)>,
    pub flow: Flow,
    /// The flow as it was written, comments included.
    pub flow_text: String,
    /// By their names from [`part`].
    pub parts: BTreeMap<String, Source>,
    /// Each path that is left out of its part, with the part that has its content.
    pub shared: BTreeMap<String, String>,
    /// By the part of a bundle, the files of it that are carried as parts of their own.
    pub left_out: BTreeMap<String, BTreeSet<Vec<u8>>>,
    /// Keeps the temporary folders that the parts of images lie in.
    pub images: Vec<crate::image::Image>,
    /// What the carried package files are, by their paths in the installer.
    pub packages: BTreeMap<String, ListedPackage>,
    /// What the site must supply.
    pub needs: Needs,
    /// Keeps the folders that the files of Compose projects and charts are gathered in.
    pub gathered: Vec<tempfile::TempDir>,
    /// The folders that those were copied from.
    pub copied: Vec<PathBuf>,
    /// Keeps the files that describe the packages and the shared content.
    pub generated: Vec<tempfile::TempPath>,
    /// Every file and folder that the manifest names, and the manifest itself.
    pub inputs: Vec<PathBuf>,
    /// What `check` says of the Compose projects and the charts.
    pub notes: String,
    /// The private keys in the apps' bundles, none of which may sign the installer.
    pub packed_keys: Vec<PackedKey>,
}

/// A private key that lies in a bundle.
pub struct PackedKey {
    pub fingerprint: String,
    pub bundle: PathBuf,
    /// Within the bundle.
    pub path: String,
}

impl Project {
    /// Writes a file that lasts as long as the project.
    pub fn generate(&mut self, content: &[u8]) -> anyhow::Result<PathBuf> {
        let file = tempfile::NamedTempFile::new()?.into_temp_path();
        fs_err::write(&file, content)?;
        let path = file.to_path_buf();
        self.generated.push(file);
        Ok(path)
    }

    /// The machine on which a part of packages is installed, unless that is the host.
    pub fn machine_with_packages(&self, packages: &str) -> Option<&str> {
        let mut machine = None;
        self.flow.steps.iter().find_map(|step| match step {
            Step::BootOS { os, .. } => {
                (part::machine_packages(machine.insert(os.as_str())) == packages).then_some(machine)
            }
            Step::InstallApp { spec } => (part::app_packages(spec) == packages).then_some(machine),
            _ => None,
        })?
    }

    /// The steps before the first machine, which are about the host.
    pub fn host_steps(&self) -> impl Iterator<Item = &Step> {
        self.flow.steps.iter().take_while(|step| !matches!(step, Step::BootOS { .. }))
    }
}

/// Where a part of the installer comes from.
#[derive(Clone, Debug)]
pub enum Source {
    /// A folder, or an archive of one.
    Bundle(Bundle),
    /// One file, and the mode that it gets.
    File(PathBuf, u32),
    /// One file of any size.
    Large(PathBuf),
    /// One file out of a bundle.
    Entry(Entry, Content),
    /// A folder made of these files, by their names in it.
    Files(BTreeMap<String, PathBuf>),
}
