//! The state of a product whose apps run in a Kubernetes cluster. It lives there, so every workstation sees the same.
//!
//! A workstation keeps only what is its own: the way to the cluster, the journal of its change, and the installers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use crate::error::Refused;
use crate::machine::Host;
use crate::service::Backend;
use crate::service::kubernetes::{self, Access, Cluster};
use crate::sha256::Sha256;
use crate::site::cluster_settings::{PREFIX, TAKE_OVER};
use crate::site::given::Given;
use crate::site::state::State;
use crate::state::document;
use crate::state::schema::{Stored, stored_struct, v1};
use crate::{fsx, text};

pub(super) struct ClusterStore {
    pub cluster: Arc<Cluster>,
    link: ClusterLink,
    /// The Secret as it was last read or written.
    secret: Option<kubernetes::Stored>,
    /// Why only another workstation may change the product.
    pub held_elsewhere: Option<String>,
}

/// What a workstation remembers of the cluster.
struct ClusterLink {
    access: Access,
    /// The digests of the states that this workstation wrote last. In any other, it believes nothing about itself.
    written: Vec<String>,
}

stored_struct!(ClusterLink => v1::ClusterLink { access, written });

impl ClusterLink {
    fn save(&self, host: &Host) -> Result<()> {
        document::save(&link_file(host), 0o600, &self.to_stored())
    }
}

pub(super) fn link_file(host: &Host) -> PathBuf {
    host.folder().join("cluster.json")
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

impl ClusterStore {
    /// Reads the state, if the product is in a cluster or `manager` says that it is to be. `local` is the host's.
    pub fn open(
        host: &Host,
        local: &State,
        manager: Option<Backend>,
        given: &Given,
        locked: bool,
    ) -> Result<Option<(Self, State)>> {
        let (product, known) = (&host.product, link_file(host).exists());
        let mut link = ClusterLink::from_stored(document::load(&link_file(host))?);
        let chosen = given.settings(PREFIX)?;
        if !known && manager != Some(Backend::Kubernetes) {
            if let Some(key) = Access::KEYS.iter().find(|key| chosen.contains_key(**key)) {
                bail!("{PREFIX}.{key} needs --service-manager kubernetes");
            }
            return Ok(None);
        }
        let was = link.access.clone();
        let here = format!("in namespace {} of the context `{}`", was.namespace, was.context);
        let moved = |from: &str| {
            Refused::because(format!(
                "under this root, {product} is {from}: use `uninstall --purge` first, or another --root"
            ))
        };
        ensure!(manager.is_none_or(|manager| manager == Backend::Kubernetes), moved(&here));
        ensure!(*local == State::default(), moved("installed on the host"));
        let take_over = chosen.get(TAKE_OVER).map_or(Ok(false), |value| value.parse());
        let take_over = take_over.with_context(|| format!("{PREFIX}.{TAKE_OVER} is true or false"))?;
        let access = override_access(was.clone(), chosen)?;
        ensure!(!known || access.namespace == was.namespace, moved(&here));

        let reached = Cluster::new(&access).and_then(|cluster| Ok((cluster.load(product)?, Arc::new(cluster))));
        let (secret, cluster) = reached.map_err(|error| Refused::because(format!("{error:#}")))?;
        link.access = cluster.access.clone();
        if known && link.access != was {
            ensure!(secret.is_some(), moved(&here));
            if locked {
                link.save(host)?;
            }
        }
        let (mut state, mut held_elsewhere) = (State::default(), None);
        if let Some(kubernetes::Stored { bytes, .. }) = &secret {
            let stored: v1::ClusterState = document::parse(bytes, &format!("the state of {product} in the cluster"))?;
            state = State::from_stored(stored.state);
            if !link.written.contains(&digest(bytes)) {
                let remedy =
                    format!("run this there, or if that is gone for good, add --set {PREFIX}.{TAKE_OVER}=true");
                let reason = reason_to_wait(&state, product).filter(|_| !take_over);
                held_elsewhere = reason.map(|reason| format!("{} {reason}: {remedy}", text::printable(&stored.writer)));
                state = without_workstation(state)?;
            }
        }
        Ok(Some((Self { cluster, link, secret, held_elsewhere }, state)))
    }

    /// Refuses unless the state is still as it was read, and this workstation's to change.
    pub fn claim(&self, host: &Host) -> Result<()> {
        let changed = self.cluster.load(&host.product)? != self.secret;
        let changed = changed.then(|| "another workstation has changed the site meanwhile; run this again".to_owned());
        Refused::if_any(&Vec::from_iter(self.held_elsewhere.iter().cloned().chain(changed)))?;
        fsx::make_dir(&host.folder(), 0o700)?;
        self.link.save(host)
    }

    /// An empty state deletes the Secret.
    pub fn save(&mut self, host: &Host, state: &State) -> Result<()> {
        let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let writer = format!("the workstation {name} ({})", host.layout.state_dir().display());
        let stored = (*state != State::default()).then(|| v1::ClusterState { writer, state: state.to_stored() });
        let bytes = stored.map(|stored| document::print(&stored)).transpose()?.map(String::into_bytes);
        // Whether or not the write arrives, what is there afterwards is known.
        let present = self.secret.as_ref().map(|secret| digest(&secret.bytes));
        self.link.written.retain(|known| Some(known) == present.as_ref());
        self.link.written.extend(bytes.as_deref().map(digest));
        self.link.save(host)?;
        self.secret = self.cluster.store(&host.product, self.secret.as_ref(), bytes)?;
        Ok(())
    }
}

fn override_access(mut access: Access, mut chosen: BTreeMap<String, String>) -> Result<Access> {
    let Access { kubeconfig, context, namespace } = &mut access;
    for (key, field) in Access::KEYS.into_iter().zip([kubeconfig, context, namespace]) {
        if let Some(value) = chosen.remove(key) {
            ensure!(!value.contains('\n'), "{PREFIX}.{key} is one line: give it with --set");
            *field = value;
        }
    }
    Ok(access)
}

/// What the workstation that wrote `state` has, without which no other can change the product.
fn reason_to_wait(state: &State, product: &str) -> Option<String> {
    let has_own = !(state.machines.is_empty() && state.disks.is_empty() && state.modules.is_empty());
    match &state.pending {
        Some(release) => Some(format!("has not finished its {} of {}", release.intent.name(), release.version)),
        None => has_own.then(|| format!("has the machines or modules of {product}")),
    }
}

/// Drops all that another writer's state says about a workstation, so that whoever can write the Secret has no say
/// over this one.
fn without_workstation(state: State) -> Result<State> {
    let is_digest = |digest: &String| hex::decode(digest).is_ok();
    ensure!(state.releases().flat_map(|release| &release.installer).all(is_digest), "the state is damaged");
    let State { generation, current, previous, removed, mut apps, mut data, .. } = state;
    apps.retain(|app| !crate::runtime::class_of(app).uses_node);
    data.retain(|data| data.node.is_host());
    data.iter_mut().for_each(|data| data.accounts.clear());
    Ok(State { generation, current, previous, removed, apps, data, ..State::default() })
}
