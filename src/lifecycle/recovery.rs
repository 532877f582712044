//! Dealing with what an earlier run left unfinished, before anything else is done.

use anyhow::Result;

use super::apply::reinstall;
use super::frontend::{Frontend, Question, open_site};
use crate::orchestration::prepared::PreparedFlow;
use crate::site::operate::{self, Switch};
use crate::site::{Site, transaction};

/// Recovers, if there is need and the operator agrees.
pub(super) fn offer(frontend: &dyn Frontend, site: Site) -> Result<Site> {
    let Some(interrupted) = site.interrupted() else { return Ok(site) };
    frontend.approve(Question::Recover(&interrupted))?;
    recover(site)
}

/// Ends an interrupted transaction in the whole new version, or else in the whole old one.
pub(super) fn recover(mut site: Site) -> Result<Site> {
    if let Some(pending) = transaction::resumable(&site) {
        site.events().task(format!("Resuming the interrupted {} of {}", pending.intent.name(), pending.version));
        let flow =
            reinstall(&site, pending, pending.intent).and_then(|desired| PreparedFlow::of_installer(&site, desired));
        let resumed;
        (site, resumed) = match flow {
            Ok(mut flow) => flow.apply(site, None),
            Err(error) => (site, Err(error)),
        };
        if let Err(error) = resumed {
            site.events().warn(format!("it cannot be finished: {error:#}"));
        }
    }
    transaction::undo_interrupted(&mut site)?;
    Ok(site)
}

/// `start`, `stop` and `restart`. No app is started on a change that is half made.
pub fn switch(frontend: &dyn Frontend, product: &str, name: Option<&str>, switch: Switch) -> Result<()> {
    operate::switch(&mut offer(frontend, open_site(frontend, product)?)?, name, switch)
}
