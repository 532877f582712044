//! The carried system packages, as `inspect` shows them.

use std::fmt;

use anyhow::Result;
use knarr::internal::packages::{ListedPackage, read_listing};
use knarr::internal::product::part;
use knarr::internal::site::DesiredState;
use serde_json::{Value, json};

/// The packages of one machine or app.
pub struct Carried {
    owner: String,
    part: String,
    /// `None` where the installer has no list of them.
    packages: Option<Vec<ListedPackage>>,
}

pub fn carried(desired: &DesiredState) -> Result<Vec<Carried>> {
    let (product, mut listing) = (&desired.product, read_listing(&desired.payload)?);
    let machines = product.machines.keys().map(|name| (format!("machine {name}"), part::machine_packages(name)));
    let apps = product.apps.keys().map(|name| (format!("app {name}"), part::app_packages(name)));
    let present = machines.chain(apps).filter(|(_, part)| desired.payload.has(part));
    Ok(present.map(|(owner, part)| Carried { owner, packages: listing.remove(&part), part }).collect())
}

impl Carried {
    pub fn json(&self) -> Value {
        json!({"part": self.part, "scripts_run_as": "root", "packages": self.packages})
    }
}

impl fmt::Display for Carried {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:", self.owner)?;
        let Some(packages) = &self.packages else { return write!(out, " `inspect --sbom` lists them") };
        packages.iter().try_for_each(|ListedPackage { format, name, version, arch }| {
            write!(out, "\n  {name} {version} ({arch}, .{})", format.extension())
        })
    }
}
