//! What is found out in the same way for a chart and for manifests.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use knarr::internal::cluster::{self, Coming, ObjectId, hooks_of, is_test};
use knarr::internal::docker::text;
use knarr::internal::fsx;
use knarr::internal::product::cluster::{ClusterSpec, OBJECTS, VALUES};
use serde_json::Value;
use tempfile::TempDir;

use super::streams::{self, STAND_IN_REGISTRY};
use super::{exposure, helm, manifests};
use crate::check::checker::Checker;
use crate::check::document::Location;
use crate::manifest::{Cluster, Objects};
use crate::pull::Puller;

const TIMEOUT_SECS: u32 = 300;
/// The cluster keeps those of three releases in one Secret, which holds 1 MiB.
const LARGEST_PACKED: usize = 300 << 10;

pub struct Checked {
    /// Without its images.
    pub spec: ClusterSpec,
    /// The app's part.
    pub gathered: TempDir,
    /// The vendor's folder that it has a copy of.
    pub copied: Option<PathBuf>,
    /// The Helm that is carried for it.
    pub program: Option<PathBuf>,
    /// Each as it is written, with the first object that has it.
    pub images: BTreeMap<String, String>,
    /// Those that only `helm test` would run.
    pub test_images: BTreeSet<String>,
}

pub fn check(checker: &Checker, name: &str, written: &Cluster, puller: &mut Puller) -> Option<Checked> {
    let location = checker.entry("apps", name);
    checker.root.get("apps").key(name).ok(cluster::check_release_name(name))?;
    location
        .get("timeout_secs")
        .require(written.timeout_secs != Some(0), "nothing can finish in no time; give 1 or more");
    let mut checked = Checked {
        spec: ClusterSpec { timeout_secs: written.timeout_secs.unwrap_or(TIMEOUT_SECS), ..ClusterSpec::default() },
        gathered: location.ok(tempfile::tempdir().map_err(Into::into))?,
        copied: None,
        program: None,
        images: BTreeMap::new(),
        test_images: BTreeSet::new(),
    };
    let (at, rendered) = match &written.objects {
        Objects::Helm(chart) => {
            (location.get("chart"), helm::render(checker, &location, name, chart, &mut checked, puller)?)
        }
        Objects::Manifests { path } => {
            let at = location.get("path");
            let path = checker.path(&at, path.as_ref()?)?;
            let stream = at.ok(manifests::read(checker, &at, &path))?;
            at.ok(checked.keep(checker, OBJECTS, &stream))?;
            let objects = at.ok(streams::stand_ins(checker, &checked.spec)[0].objects(&stream))?;
            at.require(!objects.is_empty(), format!("{} has no Kubernetes object", path.display()));
            manifests::check_objects(&at, &objects, &at.ok(streams::as_written(&stream))?);
            let others = streams::stand_ins(checker, &checked.spec)
                .into_iter()
                .skip(1)
                .filter_map(|plan| plan.objects(&stream).ok());
            (at, [objects].into_iter().chain(others).collect())
        }
    };
    checked.describe(&at, &rendered);
    Some(checked)
}

impl Checked {
    /// Carries a stream of the vendor's, and notes the values that it uses.
    pub(super) fn keep(&mut self, checker: &Checker, file: &str, stream: &str) -> Result<()> {
        let fits = file == VALUES || zstd::bulk::compress(stream.as_bytes(), 9)?.len() <= LARGEST_PACKED;
        ensure!(fits, "these objects take more than 300 KiB when they are compressed; divide them among several apps");
        streams::note_variables(checker, stream, &mut self.spec)?;
        fsx::write(&self.gathered.path().join(file), 0o644, stream)
    }

    /// `rendered` has the objects for each set of answers that was tried.
    fn describe(&mut self, location: &Location, rendered: &[Vec<Value>]) {
        let (mut coming, mut exposed) = (Coming::default(), BTreeSet::new());
        for object in rendered.iter().flatten() {
            let images = cluster::images_of(object).into_iter().filter(|image| !image.starts_with(STAND_IN_REGISTRY));
            if hooks_of(object).is_some_and(is_test) {
                self.test_images.extend(images.map(str::to_owned));
                continue;
            }
            let id = ObjectId::of(object, helm::NAMESPACE);
            for image in images {
                self.images.entry(image.to_owned()).or_insert_with(|| id.to_string());
            }
            coming.add(object);
            exposed.extend(exposure::of(&id, object));
            if hooks_of(object).is_some() && ["PersistentVolumeClaim", "Namespace"].contains(&text(&object["kind"])) {
                location.warn(format!(
                    "{id} is a hook, so Helm deletes it, with all that it holds, whenever that hook runs again"
                ));
            }
        }
        (self.spec.kinds, self.spec.namespaces) = (coming.kinds, coming.namespaces);
        self.spec.exposure = Vec::from_iter(exposed);
    }

    /// What `check` prints of it.
    pub fn description(&self, app: &str) -> String {
        let images = self.spec.images.keys().map(|image| format!("image {image}"));
        let lines: String =
            images.chain(self.spec.exposure.iter().cloned()).map(|line| format!("  {line}\n")).collect();
        format!("The app {app} is {}{}\n{lines}", self.spec.describe(), if lines.is_empty() { "." } else { ":" })
    }
}
