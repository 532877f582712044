//! A Compose project with the site's answers in it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::docker::{DOCKER_SOCKET, PODMAN_SOCKET};
use crate::install::variables::Variables;
use crate::product::compose::{ComposeSpec, PROJECT_FOLDER, overlap};
use crate::state::schema::{stored_struct, v1};
use crate::text::Bytes;

/// It holds secrets.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ComposePlan {
    /// Its services' `env` is expanded.
    pub spec: ComposeSpec,
    /// The project's variables that values answer.
    pub values: BTreeMap<String, String>,
    /// The files that are made for the project's folder.
    pub templates: BTreeMap<String, Bytes>,
    pub settings: Settings,
    /// The services that a verb leaves alone. The state has none.
    pub spared: BTreeSet<String>,
}

/// The site's `APP.KEY` settings.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The text of a Compose file that is laid over the project's.
    pub site_override: Option<String>,
    /// The engine's socket.
    pub engine: Option<PathBuf>,
    /// In place of the project's own name.
    pub project: Option<String>,
}

stored_struct!(ComposePlan => v1::ComposePlan { spec, values, templates, settings, spared });
stored_struct!(Settings => v1::ComposeSettings { site_override, engine, project });

impl Settings {
    pub const KEYS: [&str; 3] = [Self::OVERRIDE, "engine", "project"];
    pub const OVERRIDE: &str = "override";

    /// An empty value unsets.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let given = Some(value).filter(|value| !value.trim().is_empty());
        match key {
            Self::OVERRIDE => {
                let is_yaml = given.is_none_or(|text| text.contains([':', '#']));
                ensure!(is_yaml, "it takes the content of a Compose file; give the file with --set-file");
                self.site_override = given.map(str::to_owned);
            }
            "engine" => self.engine = given.map(socket_of).transpose()?,
            "project" => {
                let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
                let fits = value.chars().all(is_plain) && !value.starts_with(['-', '_']);
                ensure!(fits, "a project's name has small letters, digits, `-` and `_`, and starts with neither sign");
                self.project = given.map(str::to_owned);
            }
            _ => {}
        }
        Ok(())
    }
}

fn socket_of(engine: &str) -> Result<PathBuf> {
    Ok(PathBuf::from(match engine.trim_start_matches("unix://") {
        "docker" => DOCKER_SOCKET,
        "podman" => PODMAN_SOCKET,
        path if path.starts_with('/') => path,
        _ => bail!("give docker, podman, or the path of an engine's socket"),
    }))
}

impl ComposePlan {
    pub(crate) fn resolve(spec: &ComposeSpec, names: &Variables, templates: BTreeMap<String, Bytes>) -> Result<Self> {
        let mut spec = spec.clone();
        for (name, service) in &mut spec.services {
            for text in service.env.values_mut() {
                *text = names.expand(text).with_context(|| format!("service {name}"))?.0;
            }
        }
        let values = spec.variables.iter().map(|name| Ok((name.clone(), names.text(name)?))).collect::<Result<_>>()?;
        Ok(Self { spec, values, templates, settings: Settings::default(), spared: BTreeSet::new() })
    }

    pub fn project(&self) -> &str {
        self.settings.project.as_ref().unwrap_or(&self.spec.project)
    }

    pub(super) fn acts_on(&self, service: &str) -> bool {
        !self.spared.contains(service)
    }

    /// Changes with all that a service's containers are made from or mount, but for the site's override.
    pub(super) fn fingerprint(&self, name: &str) -> Option<String> {
        let service = self.spec.services.get(name)?;
        let is_mounted = |file: &str, mounts: &BTreeMap<String, bool>| {
            mounts.keys().any(|mount| overlap(mount, &format!("{PROJECT_FOLDER}/{file}")))
        };
        // One that no service mounts is read by Compose, for any of them.
        let is_seen = |file: &&String| {
            is_mounted(file, &service.mounts) || !self.spec.services.values().any(|it| is_mounted(file, &it.mounts))
        };
        let templates = Vec::from_iter(self.templates.iter().filter(|(file, _)| is_seen(file)));
        let values = Vec::from_iter(service.variables.iter().map(|name| self.values.get(name)));
        let all = serde_json::json!([self.project(), service.digest, service.image_id, service.env, values, templates]);
        Some(blake3::hash(all.to_string().as_bytes()).to_hex().to_string())
    }

    /// The paths in the app's data that these services mount.
    pub fn mounts_of(&self, services: &BTreeSet<String>) -> Vec<String> {
        let services = services.iter().filter_map(|name| self.spec.services.get(name));
        BTreeSet::from_iter(services.flat_map(|service| service.mounts.keys().cloned())).into_iter().collect()
    }

    pub(crate) fn clear_secrets(&mut self) {
        self.spec.services.values_mut().for_each(|service| service.env.clear());
        (self.values, self.templates, self.settings.site_override) = Default::default();
    }
}

impl std::fmt::Debug for ComposePlan {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("ComposePlan").field("project", &self.project()).finish_non_exhaustive()
    }
}
