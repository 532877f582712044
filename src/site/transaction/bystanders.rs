//! The apps that a transaction has left running. One may not have outlived the stop of another that it needs.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::install::Condition;
use crate::runtime::{App, AppId};
use crate::site::handle::Site;
use crate::site::journal::{Entry, Operation};

/// Who was stopped and who was reloaded, as the journal has it.
pub(super) struct Bystanders {
    stopped: BTreeSet<AppId>,
    reloaded: BTreeSet<AppId>,
}

impl Bystanders {
    pub fn of(site: &Site) -> Self {
        let (mut stopped, mut reloaded) = (BTreeSet::new(), BTreeSet::new());
        for entry in site.entries() {
            match entry {
                Entry::On(node, Operation::Stop(app)) => stopped.insert((node.clone(), app.clone())),
                Entry::On(node, Operation::Activate(plan)) => stopped.insert((node.clone(), plan.name().to_owned())),
                Entry::On(node, Operation::Reload(plan)) => reloaded.insert((node.clone(), plan.name().to_owned())),
                _ => false,
            };
        }
        Self { stopped, reloaded }
    }

    /// Restarts an app if it has exited meanwhile, or if it was reloaded and does not become healthy.
    pub fn revive(&self, site: &mut Site, app: &App) -> Result<()> {
        let is_reloaded = self.reloaded.contains(&app.id());
        if self.stopped.contains(&app.id()) || (self.stopped.is_empty() && !is_reloaded) || !site.is_up(&app.node) {
            return Ok(());
        }
        let condition = site.runtime(app).probe(false);
        let is_down = match condition {
            Ok(Condition::Healthy) => false,
            _ if is_reloaded => site.runtime(app).wait_healthy().is_err(),
            condition => matches!(condition, Ok(Condition::Failed(_))),
        };
        if !is_down {
            return Ok(());
        }
        site.events().task(format!("Restarting {}, which is no longer healthy", app.name()));
        let mut runtime = site.runtime(app);
        runtime.stop().and_then(|()| runtime.start()).and_then(|()| runtime.wait_healthy())
    }
}
