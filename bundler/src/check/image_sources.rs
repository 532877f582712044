//! Getting each image from where the manifest, a Compose project or a chart says that it is.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use knarr::internal::product::check_name;

use super::checker::Checker;
use super::compose::WantedImage;
use super::document::Location;
use crate::image::{self, Image, Reference, engine};
use crate::manifest::ImageSource;
use crate::pull::{Fetch, Pulled, Puller};

/// The images so far.
pub struct Sources<'a> {
    checker: &'a Checker<'a>,
    puller: &'a mut Puller,
    /// Those that could be had, by name.
    pub images: BTreeMap<String, Image>,
    /// The name of the image that stands for each reference, be it had or not.
    names: BTreeMap<Reference, String>,
    /// Whether nothing was wrong before the first image. Pulling is too slow to be done for nothing.
    is_worth_it: bool,
}

impl<'a> Sources<'a> {
    /// Gets the manifest's own.
    pub fn of_manifest(checker: &'a Checker<'a>, federated: bool, puller: &'a mut Puller) -> Self {
        let is_worth_it = !checker.root.has_mistakes();
        let mut this = Self { checker, puller, images: BTreeMap::new(), names: BTreeMap::new(), is_worth_it };
        for (key, source) in &checker.manifest.images {
            let (location, at_key) = (checker.entry("images", key), checker.root.get("images").key(key));
            let stands_for = key.contains([':', '/']).then(|| at_key.ok(key.parse::<Reference>())).flatten();
            let name = stands_for.as_ref().map_or_else(|| key.clone(), |it| this.free_name(it.short_name()));
            at_key.ok(check_name(&name));
            let (own, image) = match source {
                ImageSource::File(written) => (None, this.read(written, &location, federated, stands_for.as_ref())),
                ImageSource::Engine(written) => {
                    let reference = location.ok(written.parse());
                    (reference.clone(), reference.and_then(|_| location.ok(this.export(written))?))
                }
                ImageSource::Pull { reference, exact } => {
                    let reference = location.ok(reference.parse());
                    (reference.clone(), reference.and_then(|it| location.ok(this.pull(&it, *exact, None, &location))?))
                }
            };
            let tags = image.iter().flat_map(|image| image.tags.clone());
            for reference in own.into_iter().chain(tags) {
                this.names.entry(reference).or_insert_with(|| name.clone());
            }
            this.names.extend(stands_for.map(|reference| (reference, name.clone())));
            this.images.extend(image.map(|image| (name, image)));
        }
        this
    }

    /// Gets the image of a Compose service, unless an earlier one stands for it, and gives its name.
    pub fn choose(&mut self, service: &str, wanted: &WantedImage, location: &Location) -> String {
        let location = location.clone().about(format!("service {service}"));
        let Some(reference) = location.ok(wanted.name.parse::<Reference>()) else { return String::new() };
        let by_service = (!wanted.is_named && self.checker.declares("images", service)).then(|| service.to_owned());
        if let Some(name) = self.names.get(&reference).cloned().or(by_service) {
            return name;
        }
        let name = self.free_name(reference.short_name());
        let image = match &wanted.build {
            Some(build) if self.is_worth_it && self.puller.fetch.takes_images() => {
                build.run(service, self.checker.arch).and_then(|()| self.export(&wanted.name))
            }
            Some(_) => Ok(None),
            None if wanted.is_local && !self.puller.is_pinned(&reference) && self.is_in_engine(&wanted.name) => {
                self.export(&wanted.name)
            }
            None => self.pull(&reference, false, Some(&wanted.name), &location),
        };
        self.images.extend(location.ok(image).flatten().map(|image| (name.clone(), image)));
        self.names.insert(reference, name.clone());
        name
    }

    /// The name of the image that stands for a reference, if one does.
    pub fn name_of(&self, reference: &Reference) -> Option<String> {
        self.names.get(reference).cloned()
    }

    /// The same, after getting the image if none did. One that is named by its digest keeps that.
    pub fn of_pod(&mut self, reference: &Reference, written: &str, exact: bool, location: &Location) -> String {
        self.name_of(reference).unwrap_or_else(|| {
            let name = self.free_name(reference.short_name());
            let image = self.pull(reference, exact || reference.digest.is_some(), Some(written), location);
            self.images.extend(location.ok(image).flatten().map(|image| (name.clone(), image)));
            self.names.insert(reference.clone(), name.clone());
            name
        })
    }

    fn free_name(&self, wish: &str) -> String {
        // An app that is made into an image gives it its name.
        let is_taken = |name: &String| {
            self.checker.manifest.apps.get(name).is_some_and(|app| app.container.is_some())
                || self.checker.declares("images", name)
                || self.names.values().any(|other| other == name)
        };
        let mut names =
            (1..).map(|count| if count == 1 { format!("{wish:.56}") } else { format!("{wish:.56}.{count}") });
        names.find(|name| !is_taken(name)).unwrap_or_default()
    }

    fn read(&self, written: &str, location: &Location, federated: bool, wanted: Option<&Reference>) -> Option<Image> {
        let path = self.checker.path(location, written)?;
        let image = location.ok(image::load(&path, self.checker.arch, federated, wanted))?;
        if image.partial_index {
            location.warn(format!(
                "the file lacks some of what its index lists, so Federate pushes only this architecture, as {}; to \
                 keep the index and its digest, export it with `skopeo copy --all`",
                image.digest
            ));
        }
        Some(image)
    }

    /// `check` asks no engine, which may be on another machine.
    fn is_in_engine(&self, name: &str) -> bool {
        self.puller.fetch != Fetch::Nothing && engine::holder_of(name).is_some()
    }

    fn export(&self, name: &str) -> Result<Option<Image>> {
        (self.is_worth_it && self.puller.fetch.takes_images())
            .then(|| engine::export(name, self.checker.arch))
            .transpose()
    }

    /// As with Compose, this machine's image of the name `local` will do where no registry gives one.
    fn pull(
        &mut self,
        image: &Reference,
        exact: bool,
        local: Option<&str>,
        location: &Location,
    ) -> Result<Option<Image>> {
        if !self.is_worth_it && self.puller.fetch != Fetch::Nothing {
            return Ok(None);
        }
        let failure = match self.puller.get(image, exact) {
            Ok(Pulled::Present(image)) => return Ok(image),
            Ok(Pulled::Absent) if self.puller.fetch == Fetch::Nothing => {
                location.warn(format!("{image} is not pulled yet; `knarr pull` or `knarr build` does that"));
                return Ok(None);
            }
            Ok(Pulled::Absent) => {
                anyhow::anyhow!("{image} is not in the cache; run `knarr pull`, or leave out --offline")
            }
            Err(error) => error,
        };
        let Some(local) = local.filter(|name| !self.puller.is_pinned(image) && self.is_in_engine(name)) else {
            bail!(failure);
        };
        location.warn(format!(
            "{failure:#}. This machine's own image is taken, which knarr.lock does not pin; to say so, add \
             {:?}: Engine({local:?}) to `images`",
            image.to_string()
        ));
        self.export(local)
    }
}
