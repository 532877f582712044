//! `uninstall`.

use anyhow::Result;

use super::frontend::{Frontend, Question, open_site};
use super::outcome::Outcome;
use super::recovery;
use crate::site::{operate, transaction};

pub fn uninstall(frontend: &dyn Frontend, product: &str, purge: bool) -> Result<Outcome> {
    let mut site = open_site(frontend, product)?;
    if !site.has_traces() || (!purge && site.state().current.is_none() && site.interrupted().is_none()) {
        return Ok(Outcome::NotInstalled);
    }
    frontend.approve(Question::Uninstall { product, purge })?;
    if !transaction::has_record(&site)? {
        let tidied = site.interrupted().is_some();
        transaction::undo_interrupted(&mut site)?;
        return Ok(Outcome::NoRecord { tidied });
    }
    // The data that stays may have taken writes under the new release.
    if !purge && transaction::resumable(&site).is_some() {
        site = recovery::recover(site)?;
    }
    let foreign = transaction::uninstall(&mut site, purge)?;
    Ok(Outcome::Uninstalled { purged: purge, foreign, kept: operate::data_locations(&mut site) })
}
