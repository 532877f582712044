//! A transaction under way, and its view of the journal.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::event;
use crate::runtime::{App, AppId, Node};
use crate::site::desired::DesiredState;
use crate::site::handle::Site;
use crate::site::journal::{Entry, Operation, Task};
use crate::site::plan::Scope;
use crate::site::release::Release;
use crate::site::state::State;
use crate::state::audit;

/// Run again over its own journal, a transaction skips what cannot be repeated, and so resumes.
pub(crate) struct Transaction {
    pub site: Site,
    pub(super) release: Release,
    /// The release or the site's choices differ from what is installed. Otherwise this is a repair.
    pub(super) differs: bool,
    /// The state that the commit will write.
    pub(super) next: State,
    /// The machines that this run has brought up.
    pub(super) up: BTreeSet<String>,
    /// The apps whose data this run has checked or claimed.
    pub(super) checked: BTreeSet<AppId>,
    /// What the plan has decided for each app.
    pub(super) scope: Scope,
    pub(super) prepared: Prepared,
    /// The apps that were installed with the first of their group, until their own steps come.
    pub(super) installed_ahead: BTreeMap<AppId, App>,
    /// The apps that have the backup's data by now.
    pub(super) restored: BTreeSet<String>,
    /// What the audit log says of it.
    record: audit::Record,
}

/// What this run has done ahead of the apps' own steps. All of it can be repeated.
#[derive(Default)]
pub(super) struct Prepared {
    /// All that could be prepared before the first stop is.
    pub all: bool,
    /// The nodes that have their packages and their apps' releases unpacked.
    pub nodes: BTreeSet<Node>,
    /// The apps as they were when they were prepared.
    pub apps: BTreeMap<AppId, App>,
    /// The apps as they were when they passed their `check`.
    pub checks: BTreeMap<AppId, App>,
}

impl Transaction {
    /// A transaction that leads to `release`, on a site that is locked.
    pub fn new(site: Site, desired: &DesiredState, release: Release, overrides: Vec<String>) -> Self {
        let mut next = site.state().clone();
        next.generation += 1;
        next.apps.clear();
        next.machines.clear();
        let earlier = site.state().latest().map(|latest| latest.answers.clone()).unwrap_or_default();
        let values = release.answers.differing_from(&earlier);
        let action = if desired.backup.is_some() { "restore" } else { release.intent.name() };
        let record = audit::Record { overrides, values, ..release.audit_record(site.product(), action) };
        Self {
            differs: site.state().differs_from(&release) || desired.backup.is_some(),
            restored: BTreeSet::new(),
            site,
            release,
            next,
            up: BTreeSet::new(),
            checked: BTreeSet::new(),
            scope: Scope::default(),
            prepared: Prepared::default(),
            installed_ahead: BTreeMap::new(),
            record,
        }
    }

    /// Adds a line about this transaction to the audit log.
    pub(super) fn audit(&self, result: &str, detail: &str) -> Result<()> {
        self.record.append(self.site.layout(), result, detail)
    }

    /// Journals an operation that is about to be done.
    pub(super) fn record(&mut self, node: &Node, operation: Operation) -> Result<()> {
        event::safe_point()?;
        self.site.journal.push(Entry::On(node.clone(), operation))
    }

    /// The journalled operations on a node.
    pub(super) fn operations(&self, node: &Node) -> impl Iterator<Item = &Operation> {
        self.site.entries().iter().filter_map(move |entry| match entry {
            Entry::On(at, operation) if at == node => Some(operation),
            _ => None,
        })
    }

    /// Whether the journal says that an installed app is taken down.
    pub(super) fn has_stopped(&self, app: &App) -> bool {
        self.operations(&app.node).any(|done| matches!(done, Operation::Stop(stopped) if stopped == app.name()))
    }

    pub(super) fn has_ended(&self, task: &Task) -> bool {
        self.site.entries().iter().any(|entry| matches!(entry, Entry::Ended(ended) if ended == task))
    }

    /// Does work that cannot be repeated, unless the journal says that it is done.
    pub(super) fn once(&mut self, task: Task, run: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if !self.has_ended(&task) {
            event::safe_point()?;
            self.site.journal.push(Entry::Began(task.clone()))?;
            run(self)?;
            self.site.journal.push(Entry::Ended(task))?;
        }
        Ok(())
    }

    /// Whether this transaction gave the node a system on which nothing was installed before.
    pub(super) fn has_new_system(&self, node: &Node) -> bool {
        let Some(name) = node.machine() else { return false };
        self.site.entries().iter().filter_map(|entry| entry.machine(name)).any(|change| change.new_system)
    }

    /// The app, for the verbs that leave alone what the plan spares of it.
    pub(super) fn narrowed(&self, app: &App) -> App {
        app.sparing(&self.scope.get(&app.node, app.name()).services.spared)
    }

    /// The installed app, if the node still has it.
    pub(super) fn installed(&self, node: &Node, app: &str) -> Option<App> {
        self.site.state().app(node, app).filter(|_| !self.has_new_system(node)).cloned()
    }
}
