//! What a site is to have: a product, the site's choices, and what the flow declares of them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::answers::Answers;
use super::cluster_settings;
use super::declarations::{Declarations, DeclaredApp};
use super::federate::Images;
use super::release::{Intent, Release};
use super::state::State;
use crate::archive::Archive;
use crate::backup::{AppBackup, Backup};
use crate::data::Record;
use crate::event::Events;
use crate::install::ports::app_ports;
use crate::install::{AppPlan, Payload, Variables, is_image_only};
use crate::layout::Layout;
use crate::machine::{Accel, MachineConfig};
use crate::product::{ComponentSpec, Product, Settings, cloud_config, part, template};
use crate::runtime::{App, Node};
use crate::service::Backend;
use crate::sha256::Sha256;
use crate::state::product_json;
use crate::state::schema::Stored;
use crate::trust::Admission;

#[derive(Clone, Default)]
pub struct DesiredState {
    pub product: Product,
    pub payload: Payload,
    pub(crate) answers: Answers,
    pub(crate) accel: Accel,
    /// The host's service manager; `None` for the one that runs there.
    pub(crate) manager: Option<Backend>,
    pub(crate) intent: Intent,
    /// Why the file is trusted, where that was decided in this run.
    pub(crate) admission: Option<Admission>,
    /// The signers of a release that was admitted earlier.
    pub(crate) signers: Vec<String>,
    /// Allows an older version, or the same version with other content.
    pub(crate) allow_downgrade: bool,
    /// The apps and machines whose data is to be taken as it is found.
    pub(crate) adopt: Vec<String>,
    /// The generated secrets and certificates that are to be made again.
    pub(crate) regenerate: Vec<String>,
    /// The backup whose data takes the place of the apps' own.
    pub(crate) backup: Option<Arc<Backup>>,
    /// The site is thrown away afterwards, so a failure is not undone.
    pub(crate) is_trial: bool,
    pub(crate) declared: Declarations,
}

impl DesiredState {
    /// The product in an archive whose signatures the caller has checked.
    pub fn of(archive: Arc<Archive>) -> Result<Self> {
        let product = product_json::parse(&archive.pluck(part::PRODUCT)?)?;
        Ok(Self { product, payload: Payload::of(archive)?, ..Self::default() })
    }

    /// Takes over what the site chose for a release.
    pub(crate) fn inherit_choices(&mut self, release: &Release) {
        (self.answers, self.accel, self.manager) = (release.answers.clone(), release.accel, Some(release.manager));
    }

    /// Takes a backup's data, and its answers in place of the site's. Of those, only what is about this host stays, and
    /// what the backup's release did not ask.
    pub(crate) fn restore_from(&mut self, backup: Arc<Backup>) {
        let Self { product, answers, .. } = self;
        let is_open = |name: &String| {
            product.values.get(name).is_some_and(|it| it.fallback().is_none() && it.certificate.is_none())
        };
        let is_of_host = |name: &str| Answers::describes_site(product, name) && !Answers::is_override(product, name);
        answers
            .given
            .retain(|name, _| is_of_host(name) || (is_open(name) && !backup.contents.answers.contains_key(name)));
        for (name, answer) in &backup.contents.answers {
            answers.given.entry(name.clone()).or_insert_with(|| answer.clone());
        }
        answers.secret.extend(backup.contents.secret.iter().cloned());
        self.backup = Some(backup);
    }

    /// What the backup has of an app.
    pub(crate) fn restored(&self, app: &str) -> Option<&AppBackup> {
        self.backup.as_ref()?.contents.app(app)
    }

    /// What `${{ name }}` stands for. The manifest's names win over vars, and a var that holds a secret is one.
    pub(crate) fn names(&self, vars: &BTreeMap<String, String>, events: &Events) -> Variables {
        let mut names = self.answers.names(&self.product);
        for (name, value) in vars.iter().filter(|(name, _)| !self.product.has_value(name)) {
            names.known.insert(name.clone(), value.as_str().into());
            names.secret.extend((events.redact(value) != *value).then(|| name.clone()));
        }
        names
    }

    pub(crate) fn images(&self) -> Images<'_> {
        Images { product: &self.product, payload: &self.payload, answers: &self.answers }
    }

    /// The parts with the packages that a node has as a machine, or in the place of one.
    pub(crate) fn machine_packages(&self, node: &Node) -> Vec<String> {
        let stand_ins = self.declared.stand_ins.keys().map(String::as_str).filter(|_| node.is_host());
        node.machine().into_iter().chain(stand_ins).map(part::machine_packages).collect()
    }

    /// Whether the operator has told Knarr to take an app's data as it is found.
    pub(crate) fn adopts(&self, node: &Node, app: &str) -> bool {
        self.adopt.iter().any(|name| name == app || Some(name.as_str()) == node.machine())
    }

    /// The problem of a machine whose data at `path` has no record, unless that is to be adopted.
    pub(crate) fn unrecorded_disk(&self, machine: &str, path: &Path) -> Option<String> {
        let node = Node::Machine(machine.to_owned());
        let mut names: Vec<&str> = self.declared.apps_on(&node).map(|app| app.spec.name.as_str()).collect();
        names.extend(names.is_empty().then_some(machine));
        (!names.iter().any(|name| self.adopts(&node, name))).then(|| {
            format!(
                "machine {machine} needs {}, which holds data that Knarr has no record of. If it is this machine's, give \
                 --adopt {}; otherwise move it away",
                path.display(),
                names.join(" --adopt ")
            )
        })
    }

    /// What the manifest and the operator say that an app owns.
    fn owns(&self, spec: &ComponentSpec) -> Vec<String> {
        let owns: BTreeSet<&str> = spec.owns.iter().map(String::as_str).chain(self.answers.owns(&spec.name)).collect();
        owns.into_iter().map(str::to_owned).collect()
    }

    /// The links and mounts that an app owns during the change. A rollback also restores what the newer release owned.
    pub(crate) fn owned_paths(&self, node: &Node, app: &str, record: &Record) -> Vec<String> {
        let declared = self.declared.app(node, app).map(|declared| self.owns(&declared.spec));
        let inherits = declared.is_none() || matches!(self.intent, Intent::Rollback { .. });
        declared.into_iter().flatten().chain(record.owns().iter().filter(|_| inherits).cloned()).collect()
    }

    fn host_manager(&self, layout: &Layout) -> Backend {
        let implied = self.product.needs_cluster().then_some(Backend::Kubernetes);
        self.manager.or(implied).unwrap_or_else(|| Backend::detect(layout))
    }

    /// The release that a site with the state `installed` would record.
    pub(crate) fn release(&self, installed: &State, layout: &Layout) -> Result<Release> {
        let installer = self.payload.archive().map(|archive| archive.digest().to_owned());
        let mut payload = self.payload.digest()?;
        if installer.is_none() {
            let Declarations { machines, apps, env, .. } = &self.declared;
            let content = (payload, self.product.to_stored(), machines.to_stored(), apps.to_stored(), env);
            payload = hex::encode(Sha256::digest(serde_json::to_vec(&content)?));
        }
        let admitted =
            self.admission.iter().flat_map(|admission| &admission.trusted).map(|signer| signer.fingerprint.clone());
        let same = installed.current.as_ref().filter(|current| current.payload == payload);
        Ok(Release {
            version: self.product.version.clone(),
            installer,
            signers: admitted.chain(self.signers.iter().cloned()).collect(),
            answers: self.answers.clone(),
            accel: self.accel,
            manager: self.host_manager(layout),
            intent: self.intent,
            since: same.map_or(installed.generation + 1, |current| current.since),
            migrated: same.is_some_and(|current| current.migrated),
            payload,
        })
    }

    /// A declared app with its names resolved, for a node that has `layout` and runs services under `manager`.
    pub(crate) fn resolve_app(
        &self,
        app: &DeclaredApp,
        names: &Variables,
        layout: &Layout,
        manager: Backend,
    ) -> Result<App> {
        let mut spec = app.spec.clone();
        spec.owns = self.owns(&spec);
        spec.env.extend(self.declared.env.get(&spec.name).cloned().unwrap_or_default());
        // A manager can wait only for its own services. The flow's order still holds for the others.
        let apart = |app: &DeclaredApp| !manager.runs_images() && is_image_only(&app.spec, &self.payload);
        let foreign = |other: &DeclaredApp| other.node != app.node || apart(other) != apart(app);
        spec.after.retain(|name| !self.declared.apps.iter().any(|other| other.spec.name == *name && foreign(other)));
        let mut plan = AppPlan::resolve(&spec, names, layout, app.manager.unwrap_or(manager), &self.payload)?;
        if let Some(hook) = &mut plan.configure {
            let used = spec.used_names()?;
            hook.values = self.answers.names(&self.product).known;
            hook.values.retain(|name, _| used.contains(name));
        }
        if let Some(project) = &mut plan.compose {
            project.settings = self.answers.compose_settings(&spec.name)?;
        }
        if let Some(objects) = &mut plan.cluster {
            self.answers.settings(&spec.name).try_for_each(|(key, value)| objects.set(key, value))?;
        }
        if let Some(registry) = self.declared.registry_for(&spec.name) {
            self.images().point_objects_at_registry(&mut plan, registry)?;
        }
        if self.has_override(&spec) {
            (plan.service.ports, plan.service.udp_ports) = Default::default();
        }
        plan.group = self.declared.group_of(app);
        if let Some((image, registry)) = spec.image.as_ref().zip(self.declared.registry_for(&spec.name)) {
            self.images().point_at_registry(&mut plan, image, registry)?;
        }
        if plan.manager == Backend::Kubernetes {
            let own = format!("{}.{}", cluster_settings::PREFIX, spec.name);
            let general = self.answers.settings(cluster_settings::PREFIX).filter(|(key, _)| !key.contains('.'));
            general.chain(self.answers.settings(&own)).try_for_each(|(key, value)| plan.service.pod.set(key, value))?;
        }
        Ok(App { node: app.node.clone(), plan })
    }

    /// Whether the site has a Compose file of its own for an app. Only Compose can then tell which ports it has.
    pub(crate) fn has_override(&self, spec: &ComponentSpec) -> bool {
        spec.compose.is_some() && self.answers.compose_settings(&spec.name).is_ok_and(|it| it.site_override.is_some())
    }

    /// The same before any step has run, on the host at `layout`. A machine's own manager shows only once it runs.
    pub(crate) fn preview_app(&self, app: &DeclaredApp, names: &Variables, layout: &Layout) -> Result<App> {
        let manager = if app.node.is_host() { self.host_manager(layout) } else { Backend::SystemdSystem };
        self.resolve_app(app, &names.lenient(), &app.node.layout(layout), manager)
    }

    /// A machine's settings, and apart from them its secret ones.
    pub(crate) fn settings(&self, machine: &str, names: &Variables) -> Result<(Settings, BTreeMap<String, String>)> {
        let declared =
            self.declared.machines.get(machine).with_context(|| format!("machine {machine} is not declared"))?;
        let (keys, mut settings, mut secrets) = (declared.spec.keys(), Settings::default(), BTreeMap::new());
        let mut set = |key: &str, value: &str| {
            secrets.extend(keys.is_secret(key).then(|| (key.to_owned(), value.to_owned())));
            keys.set(&mut settings, key, value)
        };
        for (key, text) in &declared.settings {
            // A module's var is unknown while planning.
            let unknown = |name: &String| !names.known.contains_key(name);
            if !(names.lenient && template::names(text)?.iter().any(unknown)) {
                let value = |name: &str| if keys.is_secret(key) { names.text(name) } else { names.public_text(name) };
                set(key, &template::expand(text, value)?)?;
            }
        }
        self.answers.machine_settings(machine).try_for_each(|(key, value)| set(key, value))?;
        Ok((settings, secrets))
    }

    /// What is asked of a declared machine.
    pub(crate) fn machine(&self, name: &str, names: &Variables, layout: &Layout) -> Result<MachineConfig> {
        let build = || {
            let (settings, secrets) = self.settings(name, names)?;
            let declared = &self.declared.machines[name];
            (declared.spec.keys().agree)(&settings)?;
            let config =
                declared.seed.as_ref().map(|seed| cloud_config::expand(seed, &mut |name| names.public_text(name)));
            // What runs a machine is a program of the host, and no image.
            let manager = Some(self.host_manager(layout)).filter(|manager| !manager.runs_images());
            let apps = self.declared.apps_on(&Node::Machine(name.to_owned()));
            let mut ports = Vec::new();
            for app in apps {
                let own = app_ports(&app.spec, names).with_context(|| format!("app {}", app.spec.name))?;
                ports.extend(own.iter().map(|it| it.port));
            }
            anyhow::Ok(MachineConfig {
                name: name.to_owned(),
                spec: declared.spec.clone(),
                settings,
                secrets,
                names: names.clone(),
                cloud_config: config.transpose()?,
                ports,
                accel: self.accel,
                payload: self.payload.clone(),
                manager: manager.unwrap_or_else(|| Backend::detect(layout)),
            })
        };
        build().with_context(|| format!("machine {name}"))
    }
}
