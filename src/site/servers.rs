//! The machines that the site has made itself, which Knarr can only log in to.

use std::collections::BTreeMap;

use anyhow::Result;

use super::given::Given;
use super::handle::Site;
use super::journal::Entry;
use crate::error::Refused;
use crate::machine::Machine;
use crate::product::SettingTable;

/// By name, those that the journal has, that the state has, or that still hold data.
fn machines(site: &Site) -> BTreeMap<String, Machine> {
    let has_data = |machine: &Machine| site.state().data.iter().any(|data| data.node.machine() == Some(machine.name()));
    let kept = Machine::load_records(&site.host).unwrap_or_default().into_iter().filter(has_data);
    let journalled = site
        .entries()
        .iter()
        .filter_map(|entry| if let Entry::Machine(it) = entry { it.machine.as_ref() } else { None });
    kept.chain(site.state().machines.values().chain(journalled).cloned()).map(|it| (it.name().to_owned(), it)).collect()
}

/// Has them reached with the secrets among the site's answers, and with whatever is given now.
pub(crate) fn recall_logins(site: &Site, given: &Given) -> Result<()> {
    for name in machines(site).keys() {
        let (state, given) = (site.state(), given.settings(name)?);
        let earlier =
            state.latest().into_iter().chain(&state.pending).flat_map(|release| release.answers.settings(name));
        for (key, value) in earlier.chain(given.iter().map(|(key, value)| (key.as_str(), value.as_str()))) {
            // A setting that is wrong is refused where the answers are taken.
            if SettingTable::SSH.set(&mut Default::default(), key, value).is_ok() {
                site.host.logins.set(name, key, value);
            }
        }
    }
    Ok(())
}

/// Refuses while one of them is out of reach.
pub(crate) fn require(site: &Site) -> Result<()> {
    Ok(Refused::if_any(&Vec::from_iter(machines(site).values().filter_map(|machine| machine.obstacle(&site.host))))?)
}
