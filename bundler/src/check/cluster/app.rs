//! What is found out in the same way for a chart and for manifests.

use std::collections::{BTreeMap, BTreeSet};

use crate::check::timeout::check_timeout;
use knarr::internal::cluster::{self, Coming, ObjectId, hooks_of, is_test};
use knarr::internal::docker::text;
use knarr::internal::product::cluster::{ClusterSpec, OBJECTS};
use serde_json::Value;

use super::checked::Checked;
use super::streams::{self, STAND_IN_REGISTRY};
use super::{exposure, helm, manifests};
use crate::check::checker::Checker;
use crate::check::document::Location;
use crate::manifest::{Cluster, Objects};
use crate::pull::Puller;

const TIMEOUT_SECS: u32 = 300;

pub fn check(checker: &Checker, name: &str, written: &Cluster, puller: &mut Puller) -> Option<Checked> {
    let location = checker.entry("apps", name);
    checker.root.get("apps").key(name).ok(cluster::check_release_name(name))?;
    check_timeout(&location, written.timeout_secs);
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
}
