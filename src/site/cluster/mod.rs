//! A product whose apps run in a Kubernetes cluster. Its state lives there, so that every workstation sees the same.
//!
//! A workstation keeps only what is its own: the way to the cluster, the journal of its change, and the installers.

mod apps;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Given, Site, State};
use crate::fsx;
use crate::install::Op;
use crate::product::Product;
use crate::service::kubernetes::{Access, Cluster, Pod, Stored};
use crate::service::{Backend, Manager};
use crate::sha256::Sha256;
use crate::state::{self, Refused};

pub(super) use apps::configure;

pub(super) const FILE: &str = "cluster.json";
pub(super) const PREFIX: &str = "kubernetes";
const TAKE_OVER: &str = "take_over";

/// `cluster.json`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Note {
    access: Access,
    /// The digests of the states that this workstation wrote last. In any other, it believes nothing about itself.
    written: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Shared {
    /// The workstation that wrote it, for people.
    writer: String,
    state: State,
}

pub(super) struct Joined {
    pub cluster: Arc<Cluster>,
    note: Note,
    stored: Option<Stored>,
    /// Why only another workstation may change the product.
    pub elsewhere: Option<String>,
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Checks the setting `kubernetes.KEY` or `kubernetes.APP.KEY`. Says whether it holds for every workstation.
pub(super) fn check_setting(product: &Product, name: &str, value: &str) -> Result<bool> {
    let key = name.split_once('.').unwrap_or_default().1;
    if Access::KEYS.contains(&key) || key == TAKE_OVER {
        return Ok(false);
    }
    let (app, key) = key.rsplit_once('.').map_or((None, key), |(app, key)| (Some(app), key));
    if let Some(app) = app.filter(|app| !product.apps.contains_key(*app)) {
        anyhow::bail!("{} has no app `{app}`; {}", product.name, crate::text::suggest(app, product.apps.keys()));
    }
    ensure!(!Access::KEYS.contains(&key), "all apps have the same {key}: give --set {PREFIX}.{key}=VALUE");
    Pod::default().set(key, value).map(|()| true)
}

impl Site {
    /// Takes the state from the cluster, if the product is there or `manager` says that it is to be.
    pub fn join(&mut self, manager: Option<Backend>, given: &Given) -> Result<()> {
        let (path, product) = (self.host.folder().join(FILE), self.product().to_owned());
        let (known, mut note) = (path.exists(), state::load::<Note>(&path)?);
        let refuse = |problem: String| Refused(vec![problem]);
        let moved = |from: &str| {
            refuse(format!("under this root, {product} is {from}: use `uninstall --purge` first, or another --root"))
        };
        let was = note.access.clone();
        let here = format!("in namespace {} of the context `{}`", was.namespace, was.context);
        let mut chosen = given.settings(PREFIX)?;
        if !known && manager != Some(Backend::Kubernetes) {
            let stray = Access::KEYS.iter().find(|key| chosen.contains_key(**key));
            return stray.map_or(Ok(()), |key| anyhow::bail!("{PREFIX}.{key} needs --service-manager kubernetes"));
        }
        ensure!(manager.is_none_or(|manager| manager == Backend::Kubernetes), moved(&here));
        ensure!(self.state == State::default(), moved("installed on the host"));
        let take_over = chosen.get(TAKE_OVER).map_or(Ok(false), |value| value.parse());
        let take_over = take_over.with_context(|| format!("{PREFIX}.{TAKE_OVER} is true or false"))?;
        let Access { kubeconfig, context, namespace } = &mut note.access;
        for (key, field) in Access::KEYS.into_iter().zip([kubeconfig, context, namespace]) {
            if let Some(value) = chosen.remove(key) {
                ensure!(!value.contains('\n'), "{PREFIX}.{key} is one line: give it with --set");
                *field = value;
            }
        }
        ensure!(!known || note.access.namespace == was.namespace, moved(&here));

        let reached = Cluster::new(&note.access).and_then(|cluster| Ok((cluster.load(&product)?, Arc::new(cluster))));
        let (stored, cluster) = reached.map_err(|error| refuse(format!("{error:#}")))?;
        note.access = cluster.access.clone();
        if known && note.access != was {
            ensure!(stored.is_some(), moved(&here));
            if self.lock.is_some() {
                state::save(&path, 0o600, &note)?;
            }
        }
        let mut elsewhere = None;
        if let Some(Stored { bytes, .. }) = &stored {
            let Shared { writer, state } = state::parse(bytes, &format!("the state of {product} in the cluster"))?;
            self.state = state;
            self.state.releases().for_each(|release| release.answers.hide_in(&self.host.events));
            if !note.written.contains(&digest(bytes)) {
                elsewhere = self.disown(&crate::text::printable(&writer), take_over)?;
            }
        }
        self.joined = Some(Joined { cluster, note, stored, elsewhere });
        Ok(())
    }

    /// Drops all that another writer's state says about a workstation, so that whoever can write the Secret has no say
    /// over this one. Gives the reason if that leaves too little to change the product by.
    fn disown(&mut self, writer: &str, take_over: bool) -> Result<Option<String>> {
        let is_digest = |digest: &String| hex::decode(digest).is_ok();
        ensure!(self.state.releases().flat_map(|release| &release.installer).all(is_digest), "the state is damaged");
        let State { generation, current, previous, removed, mut apps, mut data, pending, .. } = self.state.clone();
        let local = !(self.state.machines.is_empty() && self.state.disks.is_empty() && self.state.modules.is_empty());
        apps.retain(|app| app.place.is_none());
        data.retain(|data| data.place.is_none());
        data.iter_mut().for_each(|data| data.accounts.clear());
        self.state = State { generation, current, previous, removed, apps, data, ..State::default() };
        let reason = match pending {
            Some(release) => format!("has not finished its {} of {}", release.intent.name(), release.version),
            None if local => format!("has the machines or modules of {}", self.product()),
            None => return Ok(None),
        };
        let remedy = format!("run this there, or if that is gone for good, add --set {PREFIX}.{TAKE_OVER}=true");
        Ok((!take_over).then(|| format!("{writer} {reason}: {remedy}")))
    }

    /// Before a change: refuses unless the state is still as it was read, and this workstation's to change.
    pub(super) fn hold_cluster(&self) -> Result<()> {
        let Some(Joined { cluster, note, stored, elsewhere }) = &self.joined else { return Ok(()) };
        let changed = cluster.load(self.product())? != *stored;
        let changed = changed.then(|| "another workstation has changed the site meanwhile; run this again".to_owned());
        let problems: Vec<String> = elsewhere.iter().cloned().chain(changed).collect();
        ensure!(problems.is_empty(), Refused(problems));
        fsx::make_dir(&self.host.folder(), 0o700)?;
        state::save(&self.host.folder().join(FILE), 0o600, note)
    }

    pub(super) fn save_in_cluster(&mut self, state: &State) -> Result<()> {
        let (path, product) = (self.host.folder().join(FILE), self.product().to_owned());
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let writer = format!("the workstation {host} ({})", self.layout().state_dir().display());
        let Some(Joined { cluster, note, stored, .. }) = &mut self.joined else { return Ok(()) };
        let shared = (*state != State::default()).then(|| Shared { writer, state: state.clone() });
        let bytes = shared.map(|shared| state::print(&shared)).transpose()?.map(String::into_bytes);
        // Whether or not the write arrives, what is there afterwards is known.
        note.written.retain(|known| stored.as_ref().is_some_and(|stored| *known == digest(&stored.bytes)));
        note.written.extend(bytes.as_deref().map(digest));
        state::save(&path, 0o600, note)?;
        *stored = cluster.store(&product, stored.as_ref(), bytes)?;
        Ok(())
    }

    pub(super) fn cluster(&self) -> Option<&Arc<Cluster>> {
        self.joined.as_ref().map(|joined| &joined.cluster)
    }

    /// Whether this workstation has had the product in a cluster, from which another may have removed it.
    pub(super) fn was_in_cluster(&self) -> bool {
        self.host.folder().join(FILE).exists()
    }

    /// Whether the apps of a place run in the cluster.
    pub(super) fn in_cluster(&self, place: &super::Place) -> bool {
        place.is_none() && self.joined.is_some()
    }

    /// Carries out a request if it is about an app in the cluster.
    pub(super) fn ask_cluster(&self, place: &super::Place, op: &Op) -> Result<Option<serde_json::Value>> {
        let Some(cluster) = self.cluster().filter(|_| place.is_none()) else { return Ok(None) };
        crate::install::cluster::perform(cluster, &self.manager(Backend::Kubernetes), op)
    }

    /// The manager of an app of the host.
    pub(super) fn manager(&self, backend: Backend) -> Manager {
        match self.cluster() {
            Some(cluster) => Manager::of_cluster(cluster.clone(), self.layout()),
            None => Manager::new(backend, self.layout()),
        }
    }

    /// Where an app of the host is reached.
    pub(super) fn host_of(&self, app: &str) -> String {
        self.cluster().map_or("127.0.0.1".to_owned(), |cluster| format!("{app}.{}.svc", cluster.access.namespace))
    }

    /// Where the data of an app of the host lies.
    pub(super) fn data_place(&self, app: &str) -> PathBuf {
        match self.cluster() {
            Some(cluster) => format!("namespaces/{}/persistentvolumeclaims/{app}", cluster.access.namespace).into(),
            None => self.layout().data_dir(app),
        }
    }
}
