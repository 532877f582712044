//! An open site: a product's state and journal, the lock, and the way to its nodes and apps.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::control_program::ControlProgram;
use super::given::Given;
use super::journal::Entry;
use super::release::{Interrupted, Release};
use super::state::State;
use super::store::Store;
use crate::archive::Archive;
use crate::error::Refused;
use crate::event::Events;
use crate::fsx;
use crate::install::Payload;
use crate::layout::Layout;
use crate::link::Stub;
use crate::machine::{Host, Machine, Purpose};
use crate::runtime::{self, App, Executor, Links, Node, Runtime, Storage};
use crate::service::Backend;
use crate::state::{Journal, Lock};

/// One product on one site. The host keeps the only state and the only journal, for all of the product's machines.
pub struct Site {
    pub(crate) host: Host,
    pub(super) store: Store,
    pub(super) journal: Journal<Entry>,
    pub(super) links: Links,
    /// The release that is being planned or installed.
    pub(super) incoming: Payload,
    lock: Option<Lock>,
    /// What this run could not undo or remove, and passed over.
    pub(crate) leftovers: Vec<String>,
}

impl Site {
    /// Opens a product's state to look at it. Nothing is created.
    pub fn observe(layout: &Layout, product: &str, stub: Option<Stub>, events: Events) -> Result<Self> {
        crate::product::check_name(product)?;
        let host = Host::new(layout.clone(), product, stub, events);
        let (store, journal) = (Store::open(&host)?, Journal::load(&host.folder())?);
        Ok(Self {
            host,
            store,
            journal,
            links: Links::new(Purpose::Observe),
            incoming: Payload::default(),
            lock: None,
            leftovers: Vec::new(),
        })
    }

    /// Opens a product's state to change it. A site that is still empty is locked only at its first change.
    pub(crate) fn open(layout: &Layout, product: &str, stub: Option<Stub>, events: Events) -> Result<Self> {
        let lock = Lock::take_existing(layout)?;
        let links = Links::new(if lock.is_some() { Purpose::Change } else { Purpose::Observe });
        Ok(Self { lock, links, ..Self::observe(layout, product, stub, events)? })
    }

    /// Takes the state from the cluster, if the product is there or `manager` says that it is to be.
    pub(crate) fn join_cluster(&mut self, manager: Option<Backend>, given: &Given) -> Result<()> {
        self.store.join_cluster(manager, given, self.lock.is_some())
    }

    /// Before a change: takes the lock, and refuses unless the state is still as it was read.
    pub(crate) fn lock(&mut self) -> Result<()> {
        if self.lock.is_none() {
            self.lock = Some(Lock::take(self.layout())?);
            self.links = Links::new(Purpose::Change);
            self.store.check_file_unchanged()?;
        }
        self.store.claim_cluster()
    }

    /// The other process that is changing the site now.
    pub(super) fn locked_by(&self) -> Option<String> {
        self.lock.is_none().then(|| Lock::holder(self.layout())).flatten()
    }

    pub fn layout(&self) -> &Layout {
        &self.host.layout
    }

    pub fn product(&self) -> &str {
        &self.host.product
    }

    pub(crate) fn events(&self) -> &Events {
        &self.host.events
    }

    /// What is committed.
    pub(crate) fn state(&self) -> &State {
        self.store.state()
    }

    /// Refuses unless the product is installed.
    pub(crate) fn current(&self) -> Result<&Release> {
        self.state().current.as_ref().with_context(|| Refused::because(format!("{} is not installed", self.product())))
    }

    /// The file that holds the site's copy of the installer with this digest.
    pub(super) fn installer_path(&self, digest: &str) -> PathBuf {
        self.host.installers_folder().join(digest)
    }

    /// The site's own copy of a release's installer.
    pub(crate) fn installer(&self, release: &Release) -> Result<Arc<Archive>> {
        let digest = release.installer.as_ref().context("this release was not installed from an installer file")?;
        let archive =
            Archive::open(&self.installer_path(digest)).context("the site's copy of the installer is unusable")?;
        ensure!(archive.payload_digest() == release.payload, "the site's copy of the installer is another release");
        Ok(Arc::new(archive))
    }

    /// The same, with every byte checked.
    pub(crate) fn verified_installer(&self, release: &Release) -> Result<Arc<Archive>> {
        let archive = self.installer(release)?;
        archive.verify_digests(&|_| ()).context("the site's copy of the installer is damaged")?;
        Ok(archive)
    }

    /// The file with the message of the last transaction that failed, and the logs that it saved.
    pub(super) fn last_failure_path(&self) -> PathBuf {
        self.host.folder().join("last-failure.txt")
    }

    /// The scratch folder of `install --trial`. One that a kill has left goes with the next trial or change.
    pub(crate) fn trial_folder(&self) -> PathBuf {
        self.host.folder().join("trial")
    }

    /// The empty file that says that an uninstall has begun.
    pub(super) fn uninstall_marker(&self, purge: bool) -> PathBuf {
        self.host.folder().join(if purge { "purging" } else { "uninstalling" })
    }

    /// What Knarr makes in the product's folder, besides the folders of machines and of its copies.
    pub(super) fn own_files(&self) -> Vec<PathBuf> {
        let names =
            ["state.json", "cluster.json", "journal", "journal.undo", "journal.reserve", "configure", "saved-values"];
        let files = names.map(|name| self.host.folder().join(name)).into_iter();
        let files = files.chain([self.last_failure_path(), self.uninstall_marker(false), self.uninstall_marker(true)]);
        files.flat_map(|file| [fsx::draft_of(&file), file]).collect()
    }

    /// Whether the site holds anything of the product.
    pub(crate) fn has_traces(&self) -> bool {
        self.host.folder().exists() || self.state().latest().is_some()
    }

    pub(crate) fn interrupted(&self) -> Option<Interrupted> {
        if let Some(purge) = [true, false].into_iter().find(|purge| self.uninstall_marker(*purge).exists()) {
            return Some(Interrupted::Uninstall { purge });
        }
        if let Some(Release { intent, version, .. }) = &self.state().pending {
            return Some(Interrupted::Transaction { intent: *intent, version: version.clone() });
        }
        // Other people's files, and machines that the state does not know, are no work of Knarr's to finish.
        let only_foreign = || {
            let is_used = fsx::entries(&self.host.folder()).is_ok_and(|entries| !entries.is_empty());
            is_used && !self.own_files().iter().any(|file| fsx::exists(file))
        };
        let empty_folder = self.has_traces() && self.state().latest().is_none() && !only_foreign();
        (self.journal.is_open() || ControlProgram(&self.host).has_backup() || empty_folder)
            .then_some(Interrupted::Cleanup)
    }

    /// Runs `look` with links that power no machine on.
    pub(super) fn observing<T>(&mut self, look: impl FnOnce(&mut Self) -> T) -> T {
        let links = std::mem::replace(&mut self.links, Links::new(Purpose::Observe));
        let seen = look(self);
        self.links = links;
        seen
    }

    /// Whether no transaction or uninstall is half made.
    pub(super) fn is_clean(&self) -> bool {
        !self.journal.is_open() && matches!(self.interrupted(), None | Some(Interrupted::Cleanup))
    }

    /// The entries of the transaction that is under way.
    pub(super) fn entries(&self) -> &[Entry] {
        open_entries(self.state(), &self.journal)
    }

    /// A machine as it is now, within a transaction too.
    pub(crate) fn machine(&self, name: &str) -> Option<&Machine> {
        current_machine(self.state(), &self.journal, name)
    }

    pub(super) fn machine_of(&self, node: &Node) -> Option<&Machine> {
        self.machine(node.machine()?)
    }

    /// Whether a node can be asked without powering it on.
    pub(super) fn is_up(&self, node: &Node) -> bool {
        node.is_host() || self.machine_of(node).is_some_and(|machine| machine.is_running(&self.host).unwrap_or(false))
    }

    pub(super) fn executor<'a>(&'a mut self, node: &'a Node) -> Executor<'a> {
        Executor {
            host: &self.host,
            node,
            machine: node.machine().and_then(|name| current_machine(self.store.state(), &self.journal, name)),
            cluster: self.store.cluster().filter(|_| node.is_host()),
            incoming: &self.incoming,
            links: &mut self.links,
        }
    }

    pub(super) fn runtime<'a>(&'a mut self, app: &'a App) -> Box<dyn Runtime + 'a> {
        (runtime::class_of(app).open)(&app.plan, self.executor(&app.node))
    }

    pub(super) fn storage<'a>(&'a mut self, node: &'a Node, app: &'a str) -> Box<dyn Storage + 'a> {
        runtime::storage(app, self.executor(node))
    }
}

/// The entries of a committed transaction mean nothing any more.
fn open_entries<'a>(state: &State, journal: &'a Journal<Entry>) -> &'a [Entry] {
    if state.pending.is_some() { journal.entries() } else { &[] }
}

fn current_machine<'a>(state: &'a State, journal: &'a Journal<Entry>, name: &str) -> Option<&'a Machine> {
    let changed = open_entries(state, journal).iter().rev().find_map(|entry| entry.machine(name));
    changed.map_or(state.machines.get(name), |change| change.machine.as_ref())
}
