//! The manifest's images, and those that are made of bundles.

use std::collections::BTreeMap;

use knarr::internal::product::{ImageSpec, cluster, compose, part};
use knarr::orchestration::Step;

use super::app;
use super::checker::Checker;
use super::document::Location;
use super::image_sources::Sources;
use crate::image::{self, Image, Reference};
use crate::import::Destination;
use crate::manifest::{App, Container, Manifest};
use crate::project::{Project, Source};
use crate::pull::Puller;

/// Every image that could be had, by name. One made of a bundle has its app's name.
pub fn check(
    checker: &Checker,
    apps: &mut BTreeMap<&str, app::Checked>,
    federated: bool,
    puller: &mut Puller,
) -> BTreeMap<String, Image> {
    let mut sources = Sources::of_manifest(checker, federated, puller);
    for (name, app) in apps.iter_mut() {
        let Some(project) = &app.compose else { continue };
        let location = checker.entry("apps", name);
        let chosen =
            project.images.iter().map(|(service, it)| (service.as_str(), sources.choose(service, it, &location)));
        let chosen = chosen.collect();
        location.ok(project.complete(&mut app.spec, &chosen, &sources.images));
    }
    for (name, app) in apps.iter_mut() {
        let Some((objects, written)) = app.cluster.as_mut().zip(checker.manifest.apps[*name].cluster.as_ref()) else {
            continue;
        };
        let location = checker.entry("apps", name);
        // Knarr may not see where an operator names these, so they keep their digests.
        let listed = written.images.iter().map(|image| (image, location.get("images").item(image), true));
        let found = objects.images.iter().map(|(image, object)| (image, location.clone().about(object), false));
        for (image, at, exact) in listed.chain(found) {
            objects.spec.images.extend(
                at.ok(image.parse()).map(|it: Reference| (it.to_string(), sources.of_pod(&it, image, exact, &at))),
            );
        }
        let tests = objects.test_images.iter().filter_map(|image| image.parse::<Reference>().ok());
        objects.spec.images.extend(tests.filter_map(|it| Some((it.to_string(), sources.name_of(&it)?))));
        cluster::set(&mut app.spec, objects.spec.clone());
    }
    let mut images = sources.images;
    for (name, app) in &checker.manifest.apps {
        let image = of_app(checker, app, &apps[name.as_str()], &checker.entry("apps", name), &images);
        images.extend(image.map(|image| (name.clone(), image)));
    }
    images
}

/// Adds the images that the project's apps and steps use. `keep` decides on, and warns of, those that nothing names.
pub fn carry(
    manifest: &Manifest,
    images: BTreeMap<String, Image>,
    project: &mut Project,
    used: &super::flow::Used,
    keep: impl Fn(&str) -> bool,
) {
    let federated = project.flow.steps.iter().any(|step| matches!(step, Step::Federate { .. }));
    let projects = project.product.apps.values().filter_map(compose::of);
    let mut of_services = Vec::from_iter(projects.flat_map(|it| it.services.values().map(|it| it.image.clone())));
    of_services
        .extend(project.product.apps.values().filter_map(cluster::of).flat_map(|it| it.images.values().cloned()));
    for (name, image) in images {
        let name = name.as_str();
        let is_base = |app: &App| matches!(&app.container, Some(Container::Base(base)) if base == name);
        let carried = match manifest.images.contains_key(name) {
            _ if project.product.apps.values().any(|app| app.image.as_deref() == Some(name)) => true,
            _ if of_services.iter().any(|used| used == name) => true,
            true if federated || used.contains(&("images", name.to_owned())) => true,
            given => given && !manifest.apps.values().any(is_base) && keep(name),
        };
        if carried {
            project.product.images.insert(
                name.to_owned(),
                ImageSpec { digest: image.digest.clone(), index: image.index.clone(), pulled: image.pulled.clone() },
            );
            project.parts.insert(part::image(name), Source::Bundle(image.path().to_owned().into()));
            project.images.push(image);
        }
    }
}

/// Checks what an app says about images, and makes its own if it asks for one.
fn of_app(
    checker: &Checker,
    app: &App,
    checked: &app::Checked,
    location: &Location,
    images: &BTreeMap<String, Image>,
) -> Option<Image> {
    if let Some(name) = &app.spec.image {
        checker.find("images", name, &location.get("image"));
        let both = "give `image` or `bundle`, not both; `container: Base(...)` puts a bundle on an image";
        location.get("image").require(!location.has("bundle"), both);
    }
    let (container, at, spec) = (app.container.as_ref()?, location.get("container"), &checked.spec);
    at.require(location.has("bundle"), "`container` makes an image of the app's bundle; add `bundle`");
    let taken = checker.declares("images", &spec.name);
    at.require(!taken, format!("the app's image would be `{}`, which `images` has already; rename one", spec.name));
    let bundle = checked.bundle.as_ref()?;
    let base = match container {
        Container::Base(name) => Some(checker.find("images", name, &at).then(|| images.get(name.as_str()))??),
        Container::Scratch => {
            let exec = spec.exec.strip_prefix("${{ app_dir }}/").unwrap_or(&spec.exec);
            let found = crate::import::probe(bundle, &[exec]).ok()?;
            let inside = !exec.starts_with('/') && matches!(found.follow(exec.as_bytes()), Destination::Inside(_));
            let alone = found.files.get(exec).map_or(inside, |file| crate::stub::is_static(&file.head));
            at.require(
                alone,
                format!("`{exec}` is no static program in the bundle; give `Base(\"image\")` to run it on"),
            );
            None
        }
    };
    at.ok(image::build(spec, bundle, base, checker.arch))
}
