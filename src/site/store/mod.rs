//! Where a product's state is kept: in `state.json`, or in the cluster that runs its apps.

mod cluster;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::given::Given;
use super::state::State;
use crate::error::Refused;
use crate::fsx;
use crate::machine::Host;
use crate::service::Backend;
use crate::service::kubernetes::Cluster;
use crate::state::document;
use crate::state::schema::Stored;
use cluster::ClusterStore;

const FILE: &str = "state.json";

/// The committed state. One write replaces all of it.
pub(crate) struct Store {
    host: Host,
    state: State,
    cluster: Option<ClusterStore>,
}

/// The state in a product's folder; an empty one if there is none.
pub(super) fn read(folder: &Path) -> Result<State> {
    document::load(&folder.join(FILE)).map(State::from_stored)
}

impl Store {
    pub fn open(host: &Host) -> Result<Self> {
        let store = Self { host: host.clone(), state: read(&host.folder())?, cluster: None };
        store.hide_secrets();
        Ok(store)
    }

    /// With `locked`, a new way to the cluster is remembered at once.
    pub fn join_cluster(&mut self, manager: Option<Backend>, given: &Given, locked: bool) -> Result<()> {
        if let Some((cluster, state)) = ClusterStore::open(&self.host, &self.state, manager, given, locked)? {
            (self.cluster, self.state) = (Some(cluster), state);
            self.hide_secrets();
        }
        Ok(())
    }

    fn hide_secrets(&self) {
        self.state.releases().for_each(|release| release.answers.hide_in(&self.host.events));
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn save(&mut self, state: State) -> Result<()> {
        match &mut self.cluster {
            Some(cluster) => cluster.save(&self.host, &state)?,
            None => document::save(&self.file(), 0o600, &state.to_stored())?,
        }
        self.state = state;
        Ok(())
    }

    /// Saves the state with one change.
    pub fn update(&mut self, change: impl FnOnce(&mut State)) -> Result<()> {
        let mut state = self.state.clone();
        change(&mut state);
        self.save(state)
    }

    /// Changes the state for this run alone.
    pub fn assume(&mut self, change: impl FnOnce(&mut State)) {
        change(&mut self.state);
    }

    /// Deletes the store's own files on the host, once the state is empty.
    pub fn remove_files(&self) -> Result<()> {
        fsx::remove(&self.file())?;
        fsx::remove(&cluster::link_file(&self.host))
    }

    pub fn file(&self) -> PathBuf {
        self.host.folder().join(FILE)
    }

    /// For a run that has read the state before it had the lock.
    pub fn check_file_unchanged(&self) -> Result<()> {
        let on_disk = read(&self.host.folder())?;
        let unchanged = if self.cluster.is_some() { on_disk == State::default() } else { on_disk == self.state };
        ensure!(unchanged, Refused::because("another run has changed the site meanwhile; run this again"));
        Ok(())
    }

    /// Refuses unless the state in the cluster is still as it was read, and this workstation's to change.
    pub fn claim_cluster(&self) -> Result<()> {
        self.cluster.as_ref().map_or(Ok(()), |cluster| cluster.claim(&self.host))
    }

    pub fn cluster(&self) -> Option<&Arc<Cluster>> {
        self.cluster.as_ref().map(|store| &store.cluster)
    }

    /// Why only another workstation may change the product.
    pub fn held_elsewhere(&self) -> Option<&str> {
        self.cluster.as_ref()?.held_elsewhere.as_deref()
    }

    /// Whether this workstation has had the product in a cluster, from which another may have removed it.
    pub fn was_in_cluster(&self) -> bool {
        cluster::link_file(&self.host).exists()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::command;

    #[test]
    fn a_state_of_format_1_comes_back_byte_for_byte() {
        for site in ["site", "interrupted"] {
            let archive = format!("{}/tests/frozen/1/{site}.tar.gz", env!("CARGO_MANIFEST_DIR"));
            let frozen = command("tar").args(["-xzOf", &archive, "--wildcards", "*/state.json"]).run().unwrap();
            let state = State::from_stored(document::parse(frozen.as_bytes(), site).unwrap());
            assert_eq!((state.apps.len(), state.modules.len()), (1, 1));
            assert_eq!(document::print(&state.to_stored()).unwrap(), frozen);
        }
    }
}
