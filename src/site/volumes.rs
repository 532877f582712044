//! Which of the apps' data is the site's own.

use anyhow::Result;

use super::handle::Site;
use super::journal::{Entry, Operation};
use super::plan::Scope;
use crate::data::{Claim, Exclusions, Record};
use crate::runtime::Node;

/// The claim that the open transaction has made on an app's folders.
pub(super) fn claim<'a>(site: &'a Site, node: &Node, name: &str) -> Option<&'a Claim> {
    site.entries().iter().find_map(|entry| match entry {
        Entry::On(at, Operation::Claim { app, claim }) if at == node && app == name => Some(claim),
        _ => None,
    })
}

/// The record of an app's data, from the state or else from the journal.
pub(super) fn record(site: &Site, node: &Node, name: &str) -> Option<Record> {
    let is_new = |entry: &Entry| matches!(entry, Entry::On(at, Operation::NewData(app)) if at == node && app == name);
    (site.state().data(node, name).map(|data| data.volume.clone()))
        .or_else(|| claim(site, node, name).map(Claim::record))
        .or_else(|| site.entries().iter().any(is_new).then(Record::of_format_1_journal))
}

/// What a snapshot of an app's data leaves out. The installed release decides, since it is that which a restore serves.
pub(super) fn exclusions(site: &Site, scope: &Scope, node: &Node, app: &str) -> Exclusions {
    let Some(plan) = site.state().app(node, app).map(|app| &app.plan) else { return Exclusions::default() };
    let spared = plan.compose.as_ref().map(|project| project.mounts_of(&scope.get(node, app).services.spared));
    Exclusions { transient: plan.transient.clone(), spared: spared.unwrap_or_default() }
}

/// Why an app's folders are not those that the state knows, such as a disk that is not mounted.
pub(super) fn problem(site: &mut Site, node: &Node, app: &str) -> Result<Option<String>> {
    let Some(record) = site.state().data(node, app).map(|data| data.volume.clone()) else { return Ok(None) };
    // A plain copy has no markers, and an app may keep nothing in its folder.
    let is_copy = node.is_host() && has_lost_software(site, app) && site.layout().data_dir(app).is_dir();
    let record = if is_copy { record.without_marker() } else { record };
    Ok(site.storage(node, app).check(&record)?.map(|problem| located(node, &problem)))
}

/// Whether an app of the host is installed but has no software, as when the site's folders were copied to a new system.
pub(super) fn has_lost_software(site: &Site, app: &str) -> bool {
    site.state().app(&Node::Host, app).is_some() && !site.layout().software_dir(app).exists()
}

/// A sentence about paths, with the machine that they are on.
pub(super) fn located(node: &Node, text: &str) -> String {
    if node.is_host() { text.to_owned() } else { format!("on {node}, {text}") }
}
