//! Which versions of a node's packages Knarr itself installed. Only those are ever replaced by older ones.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::manager::{Database, Step};
use super::package::Format;
use crate::fsx;

/// It lies on the system disk and outlives every product, as the packages do. Without it, all are the site's.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Ledger {
    pub packages: BTreeMap<String, Record>,
    /// The versions from before the latest transaction, of the packages that it set out to change.
    pub before: BTreeMap<String, Option<String>>,
    /// The run of the package manager that is under way.
    pub running: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub product: String,
    /// The version that the product installed. While it is being replaced, there are two.
    pub versions: Vec<String>,
    /// The last version that the site had of its own, below which the package never goes.
    pub floor: Option<String>,
    /// It was installed without its scripts, so the next install repeats it.
    pub scripts_skipped: bool,
}

impl Ledger {
    fn path(format: Format) -> PathBuf {
        format!("/var/lib/misc/knarr-{}.json", format.program()).into()
    }

    pub fn load(format: Format) -> Result<Self> {
        let path = Self::path(format);
        if !fsx::exists(&path) {
            return Ok(Self::default());
        }
        serde_json::from_slice(&fs_err::read(&path)?).with_context(|| {
            format!("{} is damaged; remove it, and every package counts as the site's", path.display())
        })
    }

    pub fn save(&self, format: Format) -> Result<()> {
        fsx::write(&Self::path(format), 0o644, serde_json::to_vec(self)?)
    }

    /// The record of a package, if `product` installed just this version.
    pub fn record(&self, product: &str, name: &str, version: &String) -> Option<&Record> {
        self.packages.get(name).filter(|record| record.product == product && record.versions.contains(version))
    }

    /// Notes a run that is about to start.
    pub fn begin(&mut self, product: &str, steps: &[Step]) {
        for step @ Step { name, from, .. } in steps {
            self.before.entry(name.clone()).or_insert_with(|| from.clone());
            let ours = from.as_ref().and_then(|version| self.record(product, name, version));
            let record = Record {
                product: product.to_owned(),
                versions: ours.and(from.as_ref()).into_iter().chain(step.version()).cloned().collect(),
                floor: ours.map_or(from, |record| &record.floor).clone(),
                scripts_skipped: ours.is_some_and(|record| record.scripts_skipped),
            };
            self.packages.insert(name.clone(), record);
        }
        self.running = steps.to_vec();
    }

    /// Notes what the run has led to. `scripts_skipped` tells for a package that reached its new version.
    pub fn end(&mut self, database: &Database, scripts_skipped: impl Fn(&String) -> bool) {
        for step in std::mem::take(&mut self.running).iter().filter(|step| step.is_done(database)) {
            if let Some(record) = self.packages.get_mut(&step.name) {
                record.scripts_skipped = scripts_skipped(&step.name);
            }
        }
        self.packages.retain(|name, record| {
            record.versions.retain(|version| database.get(name).is_some_and(|present| present.version == *version));
            !record.versions.is_empty()
        });
    }
}
