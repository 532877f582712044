//! An app with every name in it resolved.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::cluster_plan::ClusterPlan;
use super::compose::{ComposePlan, Home};
use super::payload::Payload;
use super::variables::Variables;
use super::{exec_limit, image_layout, image_ref, image_volumes, ports};
use crate::layout::Layout;
use crate::product::{self, ComponentSpec, FileSource, Hooks, Probe, Reload, part, template};
use crate::service::{Backend, ServiceSpec};
use crate::sha256::Sha256;
use crate::state::schema::{stored_struct, v1};
use crate::text::Bytes;

/// All that a machine needs to know to run an app. It holds secrets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AppPlan {
    pub service: ServiceSpec,
    pub manager: Backend,
    /// Its folder in `releases/`.
    pub release: String,
    /// The part that the release is unfolded from: the app's bundle, or its image.
    pub part: String,
    pub files: BTreeMap<String, ConfigFile>,
    /// Release 1 could not read `unpack`, `check` or `configure` here. So only a plan for a staged layout has `check`.
    pub hooks: Hooks,
    pub configure: Option<ConfigureHook>,
    /// The links and mounts in its data folder that lead to more of its data.
    pub owns: Vec<String>,
    /// The paths in its data folder that are in no snapshot.
    pub transient: Vec<String>,
    pub reload: Option<Reload>,
    /// Apps of the same group start and stop together.
    pub group: Option<usize>,
    /// It is a Compose project, which its service starts at boot.
    pub(crate) compose: Option<Box<ComposePlan>>,
    /// It is a chart or a set of manifests, and its service only has its name.
    pub(crate) cluster: Option<Box<ClusterPlan>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConfigureHook {
    pub argv: Vec<String>,
    /// The product's values that the app uses.
    pub values: BTreeMap<String, Bytes>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ConfigFile {
    pub content: Bytes,
    pub secret: bool,
    /// In a plan without secrets, this stands for the content. It is empty where not even that is known.
    pub digest: Option<String>,
}

/// What a plan knows of a file's content.
pub(super) enum Content<'a> {
    Bytes(&'a [u8]),
    Digest(&'a str),
    Unknown,
}

impl ConfigFile {
    pub(super) fn known(&self) -> Content<'_> {
        match self.digest.as_deref() {
            None => Content::Bytes(self.content.as_ref()),
            Some("") => Content::Unknown,
            Some(digest) => Content::Digest(digest),
        }
    }
}

stored_struct!(AppPlan => v1::AppPlan {
    service, manager, release, part, files, hooks, configure, owns, transient, reload, group, compose, cluster
});
stored_struct!(ConfigureHook => v1::ConfigureHook { argv, values });
stored_struct!(ConfigFile => v1::ConfigFile { content, secret, digest });

/// The release of an app that has no bundle.
pub(crate) const NO_BUNDLE: &str = "empty";
/// Any other release is named by this much of its part's digest.
pub(super) const RELEASE_DIGITS: usize = 16;
/// The UTF-8 locale that a system has without a language pack.
pub(super) const DEFAULT_LOCALE: &str = "C.UTF-8";

impl AppPlan {
    /// The paths in its data at which Knarr or a container engine would follow a link. `*` is any name.
    pub(crate) fn followed_paths(&self) -> Vec<String> {
        let mounts = self.compose.iter().flat_map(|it| it.mounts_of(&it.spec.services.keys().cloned().collect()));
        let own = [crate::product::compose::PROJECT_FOLDER, "volumes/*"].into_iter().filter(|_| self.loads_images());
        mounts.chain(own.map(str::to_owned)).collect()
    }

    pub fn resolve(
        spec: &ComponentSpec,
        names: &Variables,
        layout: &Layout,
        manager: Backend,
        payload: &Payload,
    ) -> Result<Self> {
        // What starts a Compose project is a program of the node, and no image.
        let manager = if spec.compose.is_some() && manager.runs_images() { Backend::detect(layout) } else { manager };
        let manager = if spec.cluster.is_some() { Backend::Kubernetes } else { manager };
        // In a cluster, an app's folders are the same whichever workstation installs it.
        let layout = if manager == Backend::Kubernetes { &Layout::new("/") } else { layout };
        let mut plan =
            Self::build(spec, names, layout, manager, payload).with_context(|| format!("app {}", spec.name))?;
        exec_limit::check(&plan.service, &plan.hooks).with_context(|| format!("app {}", spec.name))?;
        if manager == Backend::Kubernetes && plan.cluster.is_none() {
            // The pods get the configuration files and the identity from the cluster.
            let config = layout.config_dir(&spec.name);
            let files = plan.files.iter().map(|(name, file)| (config.join(name), file.content.clone()));
            plan.service.pod.files = files.collect();
            plan.service.pod.identity_dir = Some(layout.identity_dir(&spec.name));
        }
        Ok(plan)
    }

    fn build(
        spec: &ComponentSpec,
        names: &Variables,
        layout: &Layout,
        manager: Backend,
        payload: &Payload,
    ) -> Result<Self> {
        let app = &spec.name;
        product::check_name(app)?;
        let contained = image_ref::used(spec, manager, payload).is_some();
        let manager = if contained { manager.for_images() } else { manager };
        // In an image that was made of it, the bundle lies where it would under `/`. Other images have none.
        let app_dir = match contained {
            true if image_ref::is_image_only(spec, payload) => PathBuf::new(),
            true => Layout::new("/").app_dir(app),
            false => layout.app_dir(app),
        };
        let own = [Layout::config_dir, Layout::data_dir, Layout::log_dir, Layout::identity_dir];
        let folders = [app_dir.clone()].into_iter().chain(own.map(|folder| folder(layout, app)));
        let mut service = ServiceSpec::new(app, "");
        let mut names = names.clone();
        for (name, folder) in template::APP_NAMES.into_iter().zip(folders) {
            let folder =
                folder.to_str().with_context(|| format!("{} is not UTF-8; use another root", folder.display()))?;
            names.known.entry(name.to_owned()).or_insert_with(|| folder.into());
            if name != "app_dir" {
                service.env.insert(format!("KNARR_{}", name.to_uppercase()), folder.to_owned());
            }
        }
        let program =
            |path: &str| Ok::<_, anyhow::Error>(app_dir.join(names.expand_public(path)?).display().to_string());
        let command = |argv: &[String]| -> Result<Vec<String>> {
            let word = |(at, word): (usize, &String)| if at == 0 { program(word) } else { names.expand_public(word) };
            argv.iter().enumerate().map(word).collect()
        };

        service.description = format!("{app}, installed by Knarr");
        service.exec = program(&spec.exec)?;
        service.args = spec.args.iter().map(|arg| names.expand_public(arg)).collect::<Result<_>>()?;
        for (variable, text) in &spec.env {
            product::check_variable(variable)?;
            let (value, secret) = names.expand(text)?;
            service.env.remove(variable);
            if secret { &mut service.secret_env } else { &mut service.env }.insert(variable.clone(), value);
        }
        service.user = (layout.is_system() && manager != Backend::SystemdUser).then(|| spec.account());
        service.working_dir.clone_from(&app_dir);
        service.log_dir = layout.log_dir(app);
        service.writable = vec![layout.data_dir(app), layout.log_dir(app)];
        service.readable = vec![layout.software_dir(app), layout.config_dir(app), layout.identity_dir(app)];
        let part = Self::part_of(spec, manager, payload);
        let release = Self::release_of(&part, &spec.hooks.unpack, payload)?;
        let mut has_locale = spec.env.contains_key("LANG");
        if contained {
            service.readable.remove(0);
            service.image = Some(image_ref::name(app, &release));
            let config = image_layout::config(payload, &part)?;
            service.volumes = image_volumes::locate(&config, &service, &layout.data_dir(app));
            has_locale |= image_volumes::environment(&config).any(|(name, _)| name == "LANG");
        }
        if !has_locale {
            service.env.insert("LANG".to_owned(), DEFAULT_LOCALE.to_owned());
        }
        service.after.clone_from(&spec.after);
        service.stop.clone_from(&spec.stop);
        service.limits = spec.limits;
        service.relax.clone_from(&spec.relax);
        service.health.clone_from(&spec.health);
        ports::apply(spec, &names, &mut service)?;
        match service.health.as_mut().map(|health| &mut health.probe) {
            Some(Probe::Exec { argv }) => *argv = command(argv)?,
            Some(Probe::Http { path, .. }) => *path = names.expand_public(path)?,
            _ => {}
        }

        let absent = |source: &FileSource| matches!(source, FileSource::Value(name) if names.absent.contains(name));
        let files = spec
            .files
            .iter()
            .filter(|(_, source)| !absent(source))
            .map(|(path, source)| Ok((path.clone(), config_file(path, source, &names)?)));
        let mut files: BTreeMap<String, ConfigFile> = files.collect::<Result<_>>()?;
        let mut compose = None;
        if let Some(project) = &spec.compose {
            let templates = std::mem::take(&mut files).into_iter().map(|(path, file)| (path, file.content));
            compose = Some(Box::new(ComposePlan::resolve(project, &names, templates.collect())?));
            Home { layout, app }.define(&mut service);
        }
        Ok(Self {
            compose,
            cluster: spec.cluster.as_ref().map(|spec| ClusterPlan::resolve(spec, &names).map(Box::new)).transpose()?,
            service,
            manager,
            release,
            part,
            owns: spec.owns.clone(),
            transient: spec.transient.clone(),
            group: None,
            reload: match &spec.reload {
                Some(Reload::Command(argv)) => Some(Reload::Command(command(argv)?)),
                other => other.clone(),
            },
            files,
            configure: Some(ConfigureHook { argv: command(&spec.hooks.configure)?, values: BTreeMap::new() })
                .filter(|hook| !hook.argv.is_empty()),
            hooks: Hooks {
                configure: Vec::new(),
                init: command(&spec.hooks.init)?,
                migrate: command(&spec.hooks.migrate)?,
                unpack: Vec::new(),
                check: if layout.is_staged() { command(&spec.hooks.check)? } else { Vec::new() },
                ..spec.hooks
            },
        })
    }

    fn part_of(spec: &ComponentSpec, manager: Backend, payload: &Payload) -> String {
        image_ref::used(spec, manager, payload).map_or_else(|| part::app(&spec.name), part::image)
    }

    /// Another `unpack` hook makes another release of the same bundle.
    fn release_of(part: &str, unpack: &[String], payload: &Payload) -> Result<String> {
        let Some(mut digest) = payload.measure(part)?.map(|bundle| bundle.digest) else {
            return Ok(NO_BUNDLE.to_owned());
        };
        if !unpack.is_empty() {
            digest = hex::encode(Sha256::digest(serde_json::to_vec(&(digest, unpack))?));
        }
        Ok(digest[..RELEASE_DIGITS].to_owned())
    }

    pub fn name(&self) -> &str {
        &self.service.name
    }

    /// Whether it runs in images that its node has to load.
    pub(crate) fn loads_images(&self) -> bool {
        self.manager.runs_podman() || self.compose.is_some()
    }

    /// Whether a process that was started by one plan is just what the other would start, its files aside.
    pub(crate) fn runs_as(&self, other: &Self) -> bool {
        // Every field is named, so that a new one has to be judged here.
        let Self {
            service,
            manager,
            release,
            owns,
            compose,
            cluster,
            part: _,
            files: _,
            hooks: _,
            configure: _,
            transient: _,
            reload: _,
            group: _,
        } = self;
        (service, manager, release, owns, compose, cluster)
            == (&other.service, &other.manager, &other.release, &other.owns, &other.compose, &other.cluster)
    }

    /// Whether its manager would start the same for both plans. The ports are no matter of a Compose project's service.
    pub(crate) fn has_service_of(&self, other: &Self) -> bool {
        let bare = |plan: &Self| ServiceSpec { ports: vec![], udp_ports: vec![], health: None, ..plan.service.clone() };
        (self.manager, bare(self), &self.owns) == (other.manager, bare(other), &other.owns)
    }

    /// The names of the files that differ between two plans, or that only one of them has.
    pub(crate) fn files_differing_from(&self, other: &Self) -> Vec<String> {
        let names: BTreeSet<&String> = self.files.keys().chain(other.files.keys()).collect();
        names.into_iter().filter(|name| self.files.get(*name) != other.files.get(*name)).cloned().collect()
    }

    /// Enough of this plan to remove the app again.
    pub(crate) fn without_secrets(&self) -> Self {
        let mut plan = self.clone();
        plan.service.secret_env.values_mut().for_each(String::clear);
        plan.service.pod = Default::default();
        plan.configure = None;
        plan.compose.iter_mut().for_each(|compose| compose.clear_secrets());
        plan.cluster.iter_mut().for_each(|cluster| cluster.clear_secrets());
        for file in plan.files.values_mut() {
            file.digest = Some(hex::encode(Sha256::digest(std::mem::take(&mut file.content))));
        }
        plan
    }

    /// A plan from a journal. Release 1 journalled no digests, and had overwritten any edit by then.
    pub(crate) fn journalled(mut self) -> Self {
        for file in self.files.values_mut() {
            file.digest.get_or_insert_default();
        }
        self
    }
}

fn config_file(path: &str, source: &FileSource, names: &Variables) -> Result<ConfigFile> {
    let inside = Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
    ensure!(inside && !path.is_empty(), "the file {path:?} is not inside the app's configuration folder");
    Ok(match source {
        FileSource::Template(text) => {
            let (text, secret) = names.expand(text).with_context(|| format!("in the template of {path}"))?;
            ConfigFile { content: text.as_str().into(), secret, digest: None }
        }
        FileSource::Value(name) => {
            let content =
                names.known.get(name).cloned().map_or_else(|| names.text(name).map(|text| text.as_str().into()), Ok)?;
            ConfigFile { content, secret: names.secret.contains(name), digest: None }
        }
    })
}
