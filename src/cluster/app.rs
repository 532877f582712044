//! One chart or set of manifests in its cluster, and the objects that it is to have.

use anyhow::Result;
use serde_json::{Value, json};

use super::helm::{self, Helm};
use super::images::Mirror;
use super::kept;
use super::ledger::{self, Ledger, OWNER};
use super::source::Source;
use crate::install::{AppPlan, ClusterPlan};
use crate::product::cluster::OBJECTS;
use crate::service::kubernetes::{Cluster, ObjectId, pull_secret, unless_forbidden};
use crate::sha256::Sha256;

pub struct ClusterApp<'a> {
    pub cluster: &'a Cluster,
    pub product: &'a str,
    pub app: &'a AppPlan,
    pub plan: &'a ClusterPlan,
    pub source: Source<'a>,
}

/// An app's objects, as they would be applied now.
pub(super) struct Rendering {
    /// Those that Knarr applies itself.
    pub own: Vec<Value>,
    /// Those that Helm applies, with its hooks.
    pub chart: Vec<Value>,
}

impl<'a> ClusterApp<'a> {
    pub(super) fn name(&self) -> &'a str {
        self.app.name()
    }

    /// The name of its Helm release, if it is a chart.
    pub(super) fn release(&self) -> Option<&'a str> {
        self.plan.spec.chart.as_ref().map(|_| self.plan.release.as_deref().unwrap_or(self.name()))
    }

    /// How long a hook or a rollout may take.
    pub fn timeout_secs(&self) -> u32 {
        self.app.service.pod.rollout_timeout_secs.unwrap_or(self.plan.spec.timeout_secs)
    }

    /// Changes with all that its objects are made from.
    pub(super) fn fingerprint(&self) -> String {
        let ClusterPlan { values, site_override, .. } = self.plan;
        let mirror = self.mirror();
        let images = Vec::from_iter(self.plan.spec.images.keys().map(|reference| mirror.place_of(reference)));
        hex::encode(Sha256::digest(
            json!([self.app.release, values, site_override, images, mirror.pull_secret]).to_string(),
        ))
    }

    pub(super) fn ledger(&self) -> Result<Ledger> {
        let ledger = Ledger::load(self.cluster, self.name())?.unwrap_or_default();
        let release = self.release().map(str::to_owned).or(ledger.release.clone());
        Ok(Ledger { product: self.product.to_owned(), release, ..ledger })
    }

    pub(super) fn mirror(&self) -> Mirror {
        let pull_secret = self.app.service.pod.pull_secret.as_ref().map(|_| format!("{}.pull", self.name()));
        Mirror { references: self.plan.references(), pull_secret }
    }

    pub(super) fn helm(&self, release: &'a str) -> Result<Helm<'a>> {
        Helm::new(self.cluster, release, self.source, self.timeout_secs())
    }

    /// The manifests, or a chart's definitions.
    pub(super) fn own_objects(&self, ledger: &Ledger) -> Result<Vec<Value>> {
        let mut objects = self.plan.objects(&self.source.of(self.app)?.read_text(&self.app.part, OBJECTS)?)?;
        let (mirror, has_claims) = (self.mirror(), kept::has_claims(&objects));
        for object in &mut objects {
            mirror.redirect(object);
            kept::protect(object, has_claims);
            object["metadata"]["annotations"][OWNER] = ledger.owner(self.cluster, self.name()).into();
        }
        Ok(objects)
    }

    /// The Secret for the site's registry, in each namespace that these objects have.
    pub(super) fn pull_secrets(&self, ledger: &Ledger, objects: &[Value]) -> Result<Vec<Value>> {
        let Some(login) = &self.app.service.pod.pull_secret else { return Ok(Vec::new()) };
        let pulls = objects
            .iter()
            .filter(|it| it["kind"] == "ServiceAccount" || crate::service::kubernetes::template::pointer(it).is_some());
        let namespaces =
            std::collections::BTreeSet::from_iter(pulls.map(|it| self.cluster.id(it).namespace).chain([String::new()]));
        let mut secret = pull_secret(self.name(), login)?;
        secret["metadata"]["annotations"][OWNER] = ledger.owner(self.cluster, self.name()).into();
        let placed = |namespace: String| {
            let mut secret = secret.clone();
            secret["metadata"]["namespace"] =
                if namespace.is_empty() { self.cluster.access.namespace.clone() } else { namespace }.into();
            secret
        };
        Ok(namespaces.into_iter().map(placed).collect())
    }

    /// Helm renders a chart against the cluster, so that its lookups work. Nothing is changed.
    pub(super) fn render(&self, ledger: &Ledger) -> Result<Rendering> {
        let (mut own, mut chart) = (self.own_objects(ledger)?, Vec::new());
        if let Some(release) = self.release() {
            let is_upgrade = !helm::history(self.cluster, release)?.is_empty();
            chart = self.helm(release)?.render(&self.chart()?, is_upgrade)?;
            own = self.missing_or_own(ledger, own)?;
        }
        own.extend(self.pull_secrets(ledger, &[&own[..], &chart].concat())?);
        Ok(Rendering { own, chart })
    }

    /// As Helm does, Knarr leaves a chart's definition alone if someone else has made it.
    fn missing_or_own(&self, ledger: &Ledger, definitions: Vec<Value>) -> Result<Vec<Value>> {
        let mut due = Vec::new();
        for definition in definitions {
            let id = self.cluster.id(&definition);
            // Preflight then names the right that is missing.
            let live = unless_forbidden(self.cluster.find(&id))?.flatten();
            if live.is_none_or(|live| self.is_own(ledger, &id, &live)) {
                due.push(definition);
            }
        }
        Ok(due)
    }

    pub(super) fn chart(&self) -> Result<helm::Chart<'a>> {
        Ok(helm::Chart {
            payload: self.source.of(self.app)?,
            part: &self.app.part,
            plan: self.plan,
            mirror: self.mirror(),
        })
    }

    /// An object may pass from one app of the product to another, and one that is shared outlives even a purge.
    fn is_own(&self, ledger: &Ledger, id: &ObjectId, live: &Value) -> bool {
        let said = live["metadata"]["annotations"][OWNER].as_str().unwrap_or_default();
        let as_if_recorded =
            || Ledger { made: vec![id.clone()], ..ledger.clone() }.owns(self.cluster, self.name(), id, live);
        said.starts_with(&ledger.owner(self.cluster, ""))
            || ledger.owns(self.cluster, self.name(), id, live)
            || ((kept::is_shared(id) || (ledger.has_release && !id.name.ends_with('-'))) && as_if_recorded())
    }

    /// The entries of [`ledger::ids`] at which there is something of someone else's, each with the first such object.
    pub(super) fn foreign(&self, ledger: &Ledger, rendering: &Rendering) -> Result<Vec<(ObjectId, ObjectId)>> {
        let lasting = rendering.chart.iter().filter(|object| helm::hooks_of(object).is_none());
        let mut found = Vec::new();
        for id in ledger::ids(self.cluster, &Vec::from_iter(rendering.own.iter().chain(lasting).cloned())) {
            let first =
                ledger::existing(self.cluster, &id)?.into_iter().find(|(_, live)| !self.is_own(ledger, &id, live));
            found.extend(first.map(|(object, _)| (id, object)));
        }
        Ok(found)
    }

    /// The revisions of a Helm release of the app's name that is not the app's.
    pub(super) fn foreign_release(&self, ledger: &Ledger) -> Result<Vec<helm::Revision>> {
        let release = self.release().filter(|_| !ledger.has_release);
        release.map_or(Ok(Vec::new()), |release| helm::history(self.cluster, release))
    }
}
