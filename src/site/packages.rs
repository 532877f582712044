//! The packages that a release carries for a node.

use anyhow::Result;

use super::desired::DesiredState;
use super::handle::Site;
use super::state::Packages;
use super::volumes::has_lost_software;
use crate::install::Payload;
use crate::install::packages::{PackageSet, Selection};
use crate::product::part;
use crate::runtime::{App, Node};

/// The machine's own packages and those of the node's apps. What is in `had` is not due again.
pub(super) fn wanted(product: &str, desired: &DesiredState, node: &Node, had: &[Packages]) -> Result<Selection> {
    let apps = desired.declared.apps_on(node).map(|app| part::app_packages(&app.spec.name));
    let mut selection = select(product, &desired.payload, desired.machine_packages(node).into_iter().chain(apps))?;
    for set in &mut selection.sets {
        set.due = !had.iter().any(|it| (&it.node, &it.part, &it.digest) == (node, &set.part, &set.digest));
    }
    Ok(selection)
}

/// The packages that the state knows, but for those of a host that has lost its apps' software.
pub(super) fn had(site: &Site) -> Vec<Packages> {
    let lost = site.state().apps.iter().map(App::name).filter(|app| has_lost_software(site, app));
    let lost = Vec::from_iter(lost.map(part::app_packages));
    site.state().packages.iter().filter(|it| !(it.node.is_host() && lost.contains(&it.part))).cloned().collect()
}

/// Those of these parts that the payload has, all due.
pub(super) fn select(product: &str, payload: &Payload, parts: impl Iterator<Item = String>) -> Result<Selection> {
    let mut sets = Vec::new();
    for part in parts {
        sets.extend(payload.measure(&part)?.map(|measure| PackageSet { part, digest: measure.digest, due: true }));
    }
    Ok(Selection { product: product.to_owned(), sets, only: None })
}
