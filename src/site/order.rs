//! What is to be installed: a product, the site's choices, and what the flow makes of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Serialize;

use super::{Answers, Intent, Place, Release, Site};
use crate::archive::Archive;
use crate::install::{AppPlan, Names, Payload};
use crate::layout::Layout;
use crate::machine::{Accel, MachineConfig};
use crate::product::{ComponentSpec, MachineSpec, Product, Settings, cloud_config, part, template};
use crate::service::Backend;
use crate::sha256::Sha256;
use crate::trust::Admission;

#[derive(Clone, Default)]
pub struct Order {
    pub product: Product,
    pub payload: Payload,
    pub answers: Answers,
    pub accel: Accel,
    /// The host's service manager; `None` for the one that runs there.
    pub manager: Option<Backend>,
    pub intent: Intent,
    /// Why the file is trusted, where that was decided in this run.
    pub admission: Option<Admission>,
    /// The signers of a release that was admitted earlier.
    pub signers: Vec<String>,
    /// Allows an older version, or the same version with other content.
    pub allow_downgrade: bool,
    pub(crate) blueprint: Blueprint,
}

/// What the flow's steps declare. Its strings still hold `${{ name }}`.
#[derive(Clone, Default, Serialize)]
pub(crate) struct Blueprint {
    pub machines: BTreeMap<String, MachineDraft>,
    /// In the flow's order.
    pub apps: Vec<AppDraft>,
    /// What `Configure` adds to each app's environment.
    pub env: BTreeMap<String, BTreeMap<String, String>>,
    /// What other steps will do, for the plan.
    pub steps: Vec<String>,
    pub federation: Option<super::Federation>,
}

#[derive(Clone, Serialize)]
pub(crate) struct MachineDraft {
    pub spec: MachineSpec,
    /// The manifest's, with those of `Configure` laid over them.
    pub settings: BTreeMap<String, String>,
    pub seed: Option<String>,
}

#[derive(Clone, Serialize)]
pub(crate) struct AppDraft {
    pub place: Place,
    pub spec: ComponentSpec,
    pub manager: Option<Backend>,
}

impl Blueprint {
    pub fn add_app(&mut self, place: &Place, spec: &ComponentSpec, manager: Option<Backend>) {
        if self.app(place, &spec.name).is_none() {
            self.apps.push(AppDraft { place: place.clone(), spec: spec.clone(), manager });
        }
    }

    pub fn app(&self, place: &Place, name: &str) -> Option<&AppDraft> {
        self.apps_in(place).find(|app| app.spec.name == name)
    }

    pub fn apps_in<'a>(&'a self, place: &Place) -> impl Iterator<Item = &'a AppDraft> + use<'a> {
        let place = place.clone();
        self.apps.iter().filter(move |app| app.place == place)
    }
}

impl Order {
    /// The product in an archive whose signatures the caller has checked.
    pub fn of(archive: Arc<Archive>) -> Result<Self> {
        let product = serde_json::from_slice(&archive.pluck(part::PRODUCT)?)
            .context("the installer's product.json needs a later Knarr")?;
        Ok(Self { product, payload: Payload::of(archive)?, ..Self::default() })
    }

    /// Takes over what the site chose for a release.
    pub fn remember(&mut self, release: &Release) {
        (self.answers, self.accel, self.manager) = (release.answers.clone(), release.accel, Some(release.manager));
    }

    /// What `${{ name }}` stands for. The manifest's names win over vars, and a var that holds a secret is one.
    pub(crate) fn names(&self, vars: &BTreeMap<String, String>, events: &crate::event::Events) -> Names {
        let mut names = self.answers.names(&self.product);
        for (name, value) in vars.iter().filter(|(name, _)| !self.product.values.contains_key(*name)) {
            names.known.insert(name.clone(), value.as_str().into());
            names.secret.extend((events.redact(value) != *value).then(|| name.clone()));
        }
        names
    }

    pub(crate) fn host_manager(&self, layout: &Layout) -> Backend {
        self.manager.unwrap_or_else(|| Backend::detect(layout))
    }

    pub(super) fn release(&self, site: &Site) -> Result<Release> {
        let installer = self.payload.archive().map(|archive| archive.digest().to_owned());
        let mut payload = self.payload.digest()?;
        if installer.is_none() {
            let Blueprint { machines, apps, env, .. } = &self.blueprint;
            payload = hex::encode(Sha256::digest(serde_json::to_vec(&(payload, &self.product, machines, apps, env))?));
        }
        let admitted =
            self.admission.iter().flat_map(|admission| &admission.trusted).map(|signer| signer.fingerprint.clone());
        let same = site.current().filter(|current| current.payload == payload);
        Ok(Release {
            version: self.product.version.clone(),
            installer,
            signers: admitted.chain(self.signers.iter().cloned()).collect(),
            answers: self.answers.clone(),
            accel: self.accel,
            manager: self.host_manager(site.layout()),
            intent: self.intent,
            since: same.map_or(site.state.generation + 1, |current| current.since),
            migrated: same.is_some_and(|current| current.migrated),
            payload,
        })
    }

    pub(crate) fn app_plan(&self, app: &AppDraft, names: &Names, layout: &Layout, manager: Backend) -> Result<AppPlan> {
        let mut spec = app.spec.clone();
        spec.env.extend(self.blueprint.env.get(&spec.name).cloned().unwrap_or_default());
        // A manager can wait only for its own services. The flow's order still holds for the others.
        let apart =
            |spec: &ComponentSpec| !manager.runs_images() && crate::install::image::is_all_of(spec, &self.payload);
        let foreign = |other: &AppDraft| other.place != app.place || apart(&other.spec) != apart(&app.spec);
        spec.after.retain(|name| !self.blueprint.apps.iter().any(|other| other.spec.name == *name && foreign(other)));
        let mut plan = AppPlan::resolve(&spec, names, layout, app.manager.unwrap_or(manager), &self.payload)?;
        self.point_at_registry(&mut plan, spec.image.as_ref())?;
        if plan.manager == Backend::Kubernetes {
            super::cluster::configure(&mut plan, &self.answers)?;
        }
        Ok(plan)
    }

    /// A machine's settings, and apart from them its secret ones.
    pub(crate) fn settings(&self, machine: &str, names: &Names) -> Result<(Settings, BTreeMap<String, String>)> {
        let draft =
            self.blueprint.machines.get(machine).with_context(|| format!("machine {machine} is not declared"))?;
        let (keys, mut settings, mut secrets) = (draft.spec.keys(), Settings::default(), BTreeMap::new());
        let mut set = |key: &str, value: &str| {
            secrets.extend(keys.is_secret(key).then(|| (key.to_owned(), value.to_owned())));
            keys.set(&mut settings, key, value)
        };
        for (key, text) in &draft.settings {
            // A module's var is unknown while planning.
            let unknown = |name: &String| !names.known.contains_key(name);
            if !(names.lenient && template::names(text)?.iter().any(unknown)) {
                let value = |name: &str| if keys.is_secret(key) { names.text(name) } else { names.public_text(name) };
                set(key, &template::expand(text, value)?)?;
            }
        }
        self.answers.settings(machine).try_for_each(|(key, value)| set(key, value))?;
        Ok((settings, secrets))
    }

    pub(crate) fn request(&self, name: &str, names: &Names, layout: &Layout) -> Result<MachineConfig> {
        let build = || {
            let (settings, secrets) = self.settings(name, names)?;
            let draft = &self.blueprint.machines[name];
            (draft.spec.keys().agree)(&settings)?;
            let config =
                draft.seed.as_ref().map(|seed| cloud_config::expand(seed, &mut |name| names.public_text(name)));
            let manager = match self.host_manager(layout) {
                // These run images, and what runs a machine is a program of the host.
                Backend::Oci | Backend::Quadlet | Backend::Kubernetes => Backend::detect(layout),
                manager => manager,
            };
            anyhow::Ok(MachineConfig {
                name: name.to_owned(),
                spec: draft.spec.clone(),
                settings,
                secrets,
                names: names.clone(),
                cloud_config: config.transpose()?,
                ports: self.blueprint.apps_in(&Some(name.to_owned())).flat_map(|app| app.spec.ports.clone()).collect(),
                accel: self.accel,
                payload: self.payload.clone(),
                manager,
            })
        };
        build().with_context(|| format!("machine {name}"))
    }
}
