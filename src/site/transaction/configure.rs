//! The `configure` hook: bringing an app to its new values, and back to the old ones.
//!
//! What it changes may lie in another app that keeps running, where no snapshot covers it. So it is undone by running it
//! again with the values swapped, before any data is restored.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::context::Transaction;
use crate::fsx;
use crate::install::{Condition, ValueChange};
use crate::runtime::{App, Node};
use crate::site::desired::DesiredState;
use crate::site::handle::Site;
use crate::site::journal::{Operation, Task};
use crate::site::plan;
use crate::state::document;
use crate::state::schema::{Stored, stored_struct, v2};

/// All that it takes to run the hook, also for a later process that has only the journal and the state.
struct Run {
    app: App,
    /// In the order in which they start.
    needs: Vec<App>,
    change: ValueChange,
}

stored_struct!(Run => v2::ConfigureRun { app, needs, change });

/// Runs the hook of an app that is prepared and stopped, if its values change.
pub(super) fn run_if_due(tx: &mut Transaction, desired: &DesiredState, app: &App) -> Result<()> {
    let Some(change) = plan::value_change(tx.site.state(), desired, app) else { return Ok(()) };
    let (node, name) = (&app.node, app.name());
    let needs = desired.declared.needed_by(node, name).into_iter().filter_map(|other| tx.next.app(node, other));
    let run = Run { app: app.clone(), needs: needs.cloned().collect(), change };
    tx.once(Task::Configure { node: node.clone(), app: name.to_owned() }, |tx| {
        run.start_needs(&mut tx.site)?;
        document::save(&record_path(&tx.site, node, name), 0o600, &run.to_stored())?;
        tx.record(node, Operation::Configure(name.to_owned()))?;
        tx.site.events().task(format!("Running the configure hook of {name}"));
        run.call(&mut tx.site, &run.change).with_context(|| format!("the configure hook of {name}"))
    })
}

/// Runs the hook from the new values to the old ones, however far it had come.
pub(super) fn undo(site: &mut Site, node: &Node, name: &str) -> Result<()> {
    let path = record_path(site, node, name);
    let run = Run::from_stored(document::parse(&fs_err::read(&path)?, &path.display().to_string())?);
    site.events().task(format!("Running the configure hook of {name} back to the old values"));
    // The hook may be just what such an app needs to be healthy.
    run.start_needs(site).unwrap_or_else(|error| site.events().warn(format!("while undoing: {error:#}")));
    let stopped = site.runtime(&run.app).stop();
    let Err(error) = stopped.and_then(|()| run.call(site, &run.change.swapped())) else { return Ok(()) };
    let kept = match run.save_new_values(site) {
        Ok(folder) => format!("are saved in {}", folder.display()),
        Err(error) => format!("could not be saved ({error:#})"),
    };
    Err(error.context(format!(
        "the configure hook of {name} failed to go back, so what it changed may still have the new values, which {kept}"
    )))
}

/// Deletes the records of a transaction that is committed or undone.
pub(super) fn forget(site: &Site) -> Result<()> {
    fsx::remove(&records(site))
}

impl Run {
    /// They may be down after a power cut, or because the operator stopped them.
    fn start_needs(&self, site: &mut Site) -> Result<()> {
        for other in &self.needs {
            let mut runtime = site.runtime(other);
            if !matches!(runtime.probe(false)?, Condition::Healthy) {
                runtime.start()?;
                runtime.wait_healthy()?;
            }
        }
        Ok(())
    }

    fn call(&self, site: &mut Site, change: &ValueChange) -> Result<()> {
        let printed = site.runtime(&self.app).run_configure_hook(change)?;
        site.events().log(self.app.name(), &printed);
        Ok(())
    }

    /// A generated password is nowhere else once the change is undone.
    fn save_new_values(&self, site: &Site) -> Result<PathBuf> {
        let name = format!("{}-{}", self.app.name(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
        let folder = site.host.folder().join("saved-values").join(name);
        for name in self.change.changed_names() {
            fsx::write(&folder.join(&name), 0o600, &self.change.new[&name])?;
        }
        Ok(folder)
    }
}

/// The folder for what a transaction must remember, and the journal must not hold.
pub(super) fn records(site: &Site) -> PathBuf {
    site.host.folder().join("configure")
}

fn record_path(site: &Site, node: &Node, app: &str) -> PathBuf {
    records(site).join(format!("{app}@{}.json", node.machine().unwrap_or_default()))
}
