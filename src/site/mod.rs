//! One product on one site, and its lifecycle: plan, change, undo, operate, remove.
//!
//! The host keeps the only state and the only journal, for all of the product's machines. A change is a run of
//! requests that can each be repeated; before each, the journal gets the entry that undoes it. One write of
//! `state.json` commits the change.

mod answers;
mod apps;
mod change;
mod cluster;
mod entry;
mod federate;
mod machines;
mod modules;
mod operate;
mod order;
mod preflight;
mod reach;
mod record;
mod remove;
mod resources;
mod support;
mod survey;
mod tidy;
mod undo;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::archive::Archive;
use crate::event::Events;
use crate::layout::Layout;
use crate::link::{Link, Stub};
use crate::machine::{Host, Machine, Purpose};
use crate::state::{self, Journal, Lock};

pub use answers::{Answers, Given};
pub(crate) use change::Change;
use entry::Entry;
pub(crate) use federate::Federation;
pub use operate::Report;
pub(crate) use order::MachineDraft;
pub use order::Order;
use record::State;
pub use record::{Intent, Release};
pub use survey::{Action, Plan};

/// A machine's name, or `None` for the host.
pub(crate) type Place = Option<String>;

/// A failure after the first change. Its message says what became of the site.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failed(pub String);

pub struct Site {
    pub(crate) host: Host,
    /// What is committed.
    state: State,
    journal: Journal<Entry>,
    links: BTreeMap<String, Link>,
    purpose: Purpose,
    lock: Option<Lock>,
    /// What could not be undone or removed, and was passed over.
    shortfalls: Vec<String>,
    /// The cluster that has the state and the host's apps, if one does.
    joined: Option<cluster::Joined>,
}

impl Site {
    /// Opens a product's state to look at it. Nothing is created.
    pub fn observe(layout: &Layout, product: &str, stub: Option<Stub>, events: Events) -> Result<Self> {
        crate::product::check_name(product)?;
        let host = Host { layout: layout.clone(), product: product.to_owned(), stub, events };
        let state: State = state::load(&host.folder().join(record::FILE))?;
        state.releases().for_each(|release| release.answers.hide_in(&host.events));
        let journal = Journal::load(&host.folder())?;
        Ok(Self {
            host,
            state,
            journal,
            links: BTreeMap::new(),
            purpose: Purpose::Observe,
            lock: None,
            shortfalls: Vec::new(),
            joined: None,
        })
    }

    /// Opens a product's state to change it. A site that is still empty is locked only at its first change.
    pub fn open(layout: &Layout, product: &str, stub: Option<Stub>, events: Events) -> Result<Self> {
        let lock = Lock::take_existing(layout)?;
        let purpose = if lock.is_some() { Purpose::Change } else { Purpose::Observe };
        Ok(Self { lock, purpose, ..Self::observe(layout, product, stub, events)? })
    }

    fn lock(&mut self) -> Result<()> {
        if self.lock.is_none() {
            self.lock = Some(Lock::take(&self.host.layout)?);
            self.purpose = Purpose::Change;
            self.links.clear();
            let local = state::load::<State>(&self.host.folder().join(record::FILE))?;
            let changed = if self.joined.is_some() { local != State::default() } else { local != self.state };
            ensure!(
                !changed,
                state::Refused(vec!["another run has changed the site meanwhile; run this again".into()])
            );
        }
        self.hold_cluster()
    }

    pub fn layout(&self) -> &Layout {
        &self.host.layout
    }

    pub fn product(&self) -> &str {
        &self.host.product
    }

    pub fn events(&self) -> &Events {
        &self.host.events
    }

    /// The installed release.
    pub fn current(&self) -> Option<&Release> {
        self.state.current.as_ref()
    }

    /// The release that `rollback` returns to.
    pub fn previous(&self) -> Option<&Release> {
        self.state.previous.as_ref()
    }

    /// The installed release, or the one whose data was kept.
    pub fn latest(&self) -> Option<&Release> {
        self.current().or(self.state.removed.as_ref())
    }

    /// The site's own copy of a release's installer.
    pub fn installer(&self, release: &Release) -> Result<Arc<Archive>> {
        let digest = release.installer.as_ref().context("this release was not installed from an installer file")?;
        let archive =
            Archive::open(&self.installers().join(digest)).context("the site's copy of the installer is unusable")?;
        ensure!(archive.payload_digest() == release.payload, "the site's copy of the installer is another release");
        Ok(Arc::new(archive))
    }

    fn installers(&self) -> PathBuf {
        self.host.folder().join("installers")
    }

    fn save(&mut self, state: State) -> Result<()> {
        match self.joined {
            Some(_) => self.save_in_cluster(&state)?,
            None => state::save(&self.host.folder().join(record::FILE), 0o600, &state)?,
        }
        self.state = state;
        Ok(())
    }

    /// A machine as it is now, within a change too.
    fn machine(&self, name: &str) -> Option<&Machine> {
        let changed = self.entries().rev().find_map(|entry| entry.machine(name));
        changed.map_or(self.state.machines.get(name), |change| change.machine.as_ref())
    }

    /// The entries of the change that is under way. Those of a committed change mean nothing any more.
    fn entries(&self) -> std::slice::Iter<'_, Entry> {
        if self.state.pending.is_some() { self.journal.entries() } else { &[] }.iter()
    }

    fn retire(&self, machine: &Machine, unplug: bool) -> Result<()> {
        if machine.is_owned() {
            self.events().task(format!("Shutting down machine {}", machine.name()));
        }
        machine.power().disable(&self.host, unplug)
    }

    fn tell_what_stays(&self, machine: &Machine) {
        machine.teardown().leftovers(&self.host).into_iter().for_each(|what| self.events().warn(what));
    }

    /// Whether a place is a machine that keeps what is done in it, whatever becomes of the product.
    fn is_lasting(&self, place: &Place) -> bool {
        place.as_ref().and_then(|name| self.machine(name)).is_some_and(|machine| !machine.is_owned())
    }

    /// Whether a place can be asked without powering it on.
    fn is_up(&self, place: &Place) -> bool {
        let running = |machine: &Machine| machine.is_running(&self.host).unwrap_or(false);
        place.as_ref().is_none_or(|name| self.machine(name).is_some_and(running))
    }

    /// The layout that apps have in a place.
    pub(crate) fn layout_of(&self, place: &Place) -> Layout {
        if place.is_some() { Layout::new("/") } else { self.layout().clone() }
    }
}

/// "the host", or "machine NAME".
pub(crate) fn describe(place: &Place) -> String {
    place.as_ref().map_or("the host".to_owned(), |name| format!("machine {name}"))
}
