//! An app that is a Compose project: what is carried of it, and what its vendor still has to decide.

mod build;
mod files;
mod secrets;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::check::timeout::check_timeout;
use anyhow::{Context, Result};
use knarr::internal::docker::{self, UNNAMED, definition, entries, items, text, unmounted_volumes};
use knarr::internal::fsx;
use knarr::internal::product::compose::{self, ComposeSpec, IMAGE_IDS, PROGRAM, anonymous_volume, volume_folder};
use knarr::internal::product::{check_variable, external_link};
use knarr::internal::sha256::Sha256;
use knarr::product::ComponentSpec;
use serde_json::Value;
use tempfile::TempDir;

use super::checker::Checker;
use super::document::Location;
use super::packages::PackageFile;
use crate::check::tool;
use crate::compose::{self as vendor, Choices, Project};
use crate::image::Image;
use crate::manifest::Compose;
pub use build::WantedImage;

/// The packages that are a container engine.
pub const ENGINES: [&str; 5] = ["docker.io", "docker-ce", "moby-engine", "docker", "podman"];
const SHORTEST_TIMEOUT_SECS: u32 = 120;

pub struct Checked {
    /// The app's bundle.
    pub gathered: TempDir,
    /// The vendor's folders that it has copies of.
    pub copied: Vec<PathBuf>,
    /// The env files in it that Compose reads.
    pub env_files: BTreeSet<String>,
    /// By service.
    pub images: BTreeMap<String, WantedImage>,
    /// What `check` prints of it.
    pub description: String,
    model: Value,
}

/// Makes `spec` that of the project. `programs` are those of its hooks.
pub fn check(
    checker: &Checker,
    location: &Location,
    written: &Compose,
    spec: &mut ComponentSpec,
    programs: &[String],
    packages: &[PackageFile],
) -> Option<Checked> {
    let (own, carried) =
        tool::find(checker, &location.get("program"), written.program.as_deref(), "Compose", docker::find_compose)?;
    let project = open(checker, location, written, &own)?;
    let at_files = location.get("files");
    at_files.ok(values::render_templates(checker, &project, spec))?;
    let answers = values::stand_ins(checker, location, &project)?;
    let plain = at_files.ok(project.model(&answers))?;
    at_files.require(entries(&plain["services"]).next().is_some(), "the project has no service; name its `profiles`");

    let name = Some(text(&plain["name"])).filter(|name| *name != UNNAMED).map(str::to_owned);
    let mut whole = ComposeSpec {
        project: name.unwrap_or_else(|| spec.name.to_lowercase().replace('.', "-")),
        files: project.files.clone(),
        profiles: written.profiles.clone(),
        variables: answers.keys().cloned().collect(),
        services: entries(&plain["services"]).map(|(name, _)| (name.clone(), vendor::describe(&plain, name))).collect(),
        external_volumes: external(&plain["volumes"]),
        external_networks: external(&plain["networks"]),
        carries_program: carried.is_some(),
        carries_engine: packages.iter().any(|file| ENGINES.contains(&file.package.name.as_str())),
        api_version: entries(&plain["services"]).map(|(_, it)| vendor::api_version(it)).max().unwrap_or_default(),
        image_bytes: 0,
        timeout_secs: timeout_secs(location, written, spec, &plain),
    };
    let carries = |name: &str| packages.iter().any(|file| file.package.name == name);
    if carries("docker.io") && !carries("apparmor") {
        location.get("packages").warn(
            "docker.io only recommends apparmor, but starts no container without it where the kernel has AppArmor, as \
             Debian's and Ubuntu's do; carry it too, unless the system has it",
        );
    }
    let variants = values::trace(checker, location, &project, (&answers, &plain), &mut whole, spec);
    let mut model = plain.clone();
    apply_services(checker, location, written, &mut whole, &mut model);
    secrets::check(location, &project, written, &model, &whole, spec);
    let gathered = location.ok(files::gather(checker, location, &project, (written, &model), spec, programs))?;
    for (name, service) in &mut whole.services {
        let definitions = Vec::from_iter(variants.iter().chain([&plain]).map(|model| definition(model, name)));
        let definitions = BTreeSet::from_iter(definitions.iter().map(Value::to_string));
        let mounted = location.ok(gathered.digest_of(&service.mounts))?;
        service.digest = hex::encode(Sha256::digest(format!("{definitions:?} {mounted}")));
    }
    if let Some(program) = carried {
        location.ok(files::copy_file(&program, &gathered.folder.path().join(PROGRAM)))?;
    }
    spec.owns.extend(whole.external_volumes.iter().map(|name| external_link(name)));
    let exposure = whole.exposure().into_iter().map(|line| format!("  {line}\n")).collect::<String>();
    let description = format!("The Compose project of {}:\n{}{exposure}", spec.name, gathered.description(&model));
    let images = build::wanted_images(&project, written, (&own, &whole.project), &answers, &model);
    compose::set(spec, whole);
    Some(Checked {
        gathered: gathered.folder,
        copied: gathered.copied,
        env_files: project.env_files,
        images,
        description,
        model,
    })
}

fn open(checker: &Checker, location: &Location, written: &Compose, program: &Path) -> Option<Project> {
    let at = location.get("files");
    let env_file = written.env_file.as_ref().map(|file| checker.file(&location.get("env_file"), file));
    let env_file = env_file.map_or(Some(None), |found| found.map(Some))?;
    let named = Vec::from_iter(written.files.iter().map(|file| checker.file(&at.item(file), file)));
    let files = match named.is_empty() {
        true => at.ok(vendor::default_files(&Path::new(".").join(checker.folder), env_file.as_deref()))?,
        false => named.into_iter().collect::<Option<_>>()?,
    };
    let values = &checker
        .manifest
        .values
        .iter()
        .filter(|(_, it)| it.0.certificate.is_none())
        .map(|(name, _)| name.clone())
        .collect();
    let Compose { profiles, public, .. } = written;
    let project = at.ok(Project::open(&Choices {
        files: &files,
        env_file: env_file.as_deref(),
        profiles,
        public,
        values,
        program,
    }))?;
    let read = project.inputs.keys().chain(&project.env_file).map(|path| project.source(path));
    checker.inputs.borrow_mut().extend(read.filter(|path| path.exists()));
    Some(project)
}

fn external(declared: &Value) -> Vec<String> {
    entries(declared).filter(|(_, it)| it["external"] == true).map(|(_, it)| text(&it["name"]).to_owned()).collect()
}

fn timeout_secs(location: &Location, written: &Compose, spec: &ComponentSpec, model: &Value) -> u32 {
    check_timeout(location, written.timeout_secs);
    let checks = entries(&model["services"]).map(|(_, service)| vendor::health_secs(service));
    let longest = checks.chain(spec.health.as_ref().map(|health| health.timeout_secs)).max().unwrap_or_default();
    written.timeout_secs.unwrap_or(longest.max(SHORTEST_TIMEOUT_SECS))
}

/// Lays what the manifest says of each service over the project.
fn apply_services(
    checker: &Checker,
    location: &Location,
    written: &Compose,
    whole: &mut ComposeSpec,
    model: &mut Value,
) {
    let known = Vec::from_iter(whole.services.keys().cloned());
    let find = |name: &str, at: Location| {
        let remedy = || checker.suggest(name, || known.clone());
        (!known.iter().any(|it| it == name))
            .then(|| at.error(format!("the project has no service `{name}`; {}", remedy())));
    };
    for (name, said) in &written.services {
        let at = location.get("services").get(name);
        find(name, location.get("services").key(name));
        said.writes.iter().flatten().for_each(|other| find(other, at.get("writes").item(other)));
        let Some(service) = whole.services.get_mut(name) else { continue };
        for (variable, value) in &said.env {
            // Unlike a unit, a container takes such names as `node.name`.
            at.get("env").key(variable).ok(check_variable(&variable.replace(['.', '-'], "_")));
            model["services"][name]["environment"][variable] = value.as_str().into();
            service.value_of.remove(variable);
            let only = value.strip_prefix("${{").and_then(|rest| rest.strip_suffix("}}")).map(str::trim);
            let only = only.filter(|only| checker.declares("values", only));
            service.value_of.extend(only.map(|only| (variable.clone(), only.to_owned())));
        }
        (service.env, service.writes) = (said.env.clone(), said.writes.clone());
    }
}

impl Checked {
    /// Gives each service the image that was `chosen` for it. `check` may not have had them all.
    pub fn complete(
        &self,
        spec: &mut ComponentSpec,
        chosen: &BTreeMap<&str, String>,
        images: &BTreeMap<String, Image>,
    ) -> Result<()> {
        let mut whole = compose::of(spec).context("the app is no Compose project")?.clone();
        let (mut layers, mut ids) = (BTreeMap::new(), BTreeSet::new());
        for (name, service) in &mut whole.services {
            service.image.clone_from(&chosen[name.as_str()]);
            let Some(image) = images.get(&service.image) else { continue };
            let config;
            (service.image_id, config) = image.config()?;
            let unnamed = unmounted_volumes(&self.model["services"][name], &config["config"]);
            service.mounts.extend(unnamed.iter().map(|target| (volume_folder(&anonymous_volume(name, target)), true)));
            ids.insert(format!("{}\n", service.image_id));
            let manifest = image.manifest()?;
            layers.extend(items(&manifest["layers"]).iter().map(|it| (it["digest"].to_string(), it["size"].as_u64())));
        }
        // What one service takes from another, it can write too.
        for (name, service) in whole.services.clone() {
            let from = service.tied_to.iter().filter(|_| !self.model["services"][&name]["volumes_from"].is_null());
            let taken =
                Vec::from_iter(from.filter_map(|other| whole.services.get(other)).flat_map(|it| it.mounts.clone()));
            whole.services.entry(name).and_modify(|service| service.mounts.extend(taken));
        }
        whole.image_bytes = layers.into_values().flatten().sum();
        compose::set(spec, whole);
        fsx::write(&self.gathered.path().join(IMAGE_IDS), 0o644, String::from_iter(ids))
    }
}
