//! The carried images, and the site's registry that they go to.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::answers::{Answers, REGISTRY};
use crate::event::{self, Events};
use crate::install::image_layout::blob_path;
use crate::install::{AppPlan, Payload};
use crate::product::{ImageSpec, Product, part};
use crate::registry::{Address, Repository, Settings};
use crate::service::Backend;

/// A product's carried images, with the site's settings for its registry.
#[derive(Clone, Copy)]
pub(crate) struct Images<'a> {
    pub product: &'a Product,
    pub payload: &'a Payload,
    pub answers: &'a Answers,
}

/// An image of which the registry lacks something.
#[derive(Clone, Debug, PartialEq)]
pub struct PendingPush {
    pub name: String,
    pub bytes: u64,
    pub reference: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    #[serde(default)]
    media_type: String,
    digest: String,
    size: u64,
}

/// A manifest, or an index of them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Document {
    media_type: Option<String>,
    manifests: Vec<Descriptor>,
    config: Option<Descriptor>,
    layers: Vec<Descriptor>,
}

/// One image on its way to the registry.
struct Push<'a> {
    images: Images<'a>,
    name: &'a str,
    digest: &'a str,
    repository: Repository<'a>,
}

/// All that an image is made of.
#[derive(Default)]
struct Contents {
    /// Each with its size.
    blobs: BTreeMap<String, u64>,
    /// Digest, media type and bytes. Each comes after all that it refers to.
    documents: Vec<(String, String, Vec<u8>)>,
}

const OCI_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const OCI_INDEX: &str = "application/vnd.oci.image.index.v1+json";

impl ImageSpec {
    /// The digest by which a registry has it.
    fn published(&self) -> &str {
        self.index.as_ref().unwrap_or(&self.digest)
    }
}

impl Push<'_> {
    /// A tag keeps the image from the registry's garbage collection. With the digest in it, it never has to move.
    fn tag(&self) -> String {
        let version = self.images.product.version.to_string().replace(['+', '~', ':'], "_");
        format!("{version:.100}-{:.12}", self.digest.trim_start_matches("sha256:"))
    }

    fn gather(&self, digest: &str, listed_as: &str, contents: &mut Contents) -> Result<()> {
        let mut bytes = Vec::new();
        self.images.payload.stream(&part::image(self.name), &blob_path(digest), &mut |run| {
            bytes.extend_from_slice(run);
            Ok(())
        })?;
        let document: Document = serde_json::from_slice(&bytes).with_context(|| format!("the manifest {digest}"))?;
        document.manifests.iter().try_for_each(|child| self.gather(&child.digest, &child.media_type, contents))?;
        let implied = if document.config.is_some() { OCI_MANIFEST } else { OCI_INDEX };
        let media_type = document.media_type.unwrap_or(if listed_as.is_empty() { implied } else { listed_as }.into());
        contents.blobs.extend(document.config.into_iter().chain(document.layers).map(|blob| (blob.digest, blob.size)));
        contents.documents.push((digest.to_owned(), media_type, bytes));
        Ok(())
    }

    /// What the registry lacks of the image.
    fn missing(&mut self) -> Result<Contents> {
        let mut all = Contents::default();
        self.gather(self.digest, "", &mut all)?;
        let mut missing = Contents::default();
        for (digest, size) in all.blobs {
            if !self.repository.has("blobs", &digest, "*/*")? {
                missing.blobs.insert(digest, size);
            }
        }
        for document in all.documents {
            if !self.repository.has("manifests", &self.key(&document.0), &document.1)? {
                missing.documents.push(document);
            }
        }
        Ok(missing)
    }

    /// What the registry keeps a manifest under.
    fn key(&self, digest: &str) -> String {
        if digest == self.digest { self.tag() } else { digest.to_owned() }
    }

    /// Gives the bytes that it uploaded.
    fn run(&mut self, events: &Events) -> Result<u64> {
        let (missing, part) = (self.missing()?, part::image(self.name));
        if !missing.blobs.is_empty() {
            events.transfer(format!("Pushing the image {}", self.name), missing.bytes());
        }
        let progress = |bytes| {
            events.progress(bytes);
            event::safe_point()
        };
        for (digest, bytes) in &missing.blobs {
            let payload = &self.images.payload;
            self.repository.put_blob(
                (digest, *bytes),
                &|sink| payload.stream(&part, &blob_path(digest), sink),
                &progress,
            )?;
        }
        for (digest, media_type, bytes) in &missing.documents {
            self.repository.put_manifest(&self.key(digest), media_type, digest, bytes)?;
        }
        Ok(missing.bytes())
    }
}

impl Contents {
    fn bytes(&self) -> u64 {
        self.blobs.values().sum()
    }
}

impl Images<'_> {
    pub fn settings(self) -> Result<Settings> {
        let mut settings = Settings::default();
        self.answers.settings(REGISTRY).try_for_each(|(key, value)| settings.set(key, value))?;
        Ok(settings)
    }

    fn each<T>(self, address: &Address, act: impl Fn(&mut Push) -> Result<T>) -> Result<Vec<T>> {
        let all = || {
            let settings = self.settings()?;
            settings.check()?;
            let one = |(name, image): (&String, &ImageSpec)| {
                let repository = Repository::new(address, &settings, name)?;
                act(&mut Push { images: self, name, digest: image.published(), repository })
            };
            self.product.images.iter().map(one).collect::<Result<_>>()
        };
        all().with_context(|| format!("cannot push to the registry {}", address.host))
    }

    /// Each image's name, and its reference in the registry.
    pub fn references(self, address: &Address) -> Result<BTreeMap<String, String>> {
        let images = self.product.images.iter();
        images.map(|(name, image)| Ok((name.clone(), address.reference(name, image.published())?))).collect()
    }

    /// Pushes what the registry lacks, and gives the bytes of that. Nothing undoes it: others may pull at once.
    pub fn push(self, address: &Address, events: &Events) -> Result<u64> {
        Ok(self.each(address, |push| push.run(events))?.into_iter().sum())
    }

    /// What would be pushed. It fails if the registry would not take that.
    pub fn pending(self, address: &Address) -> Result<Vec<PendingPush>> {
        let look = |push: &mut Push| {
            let missing = push.missing()?;
            if missing.blobs.is_empty() && missing.documents.is_empty() {
                return Ok(None);
            }
            push.repository.try_push()?;
            let reference = address.reference(push.name, push.digest)?;
            Ok(Some(PendingPush { name: push.name.to_owned(), bytes: missing.bytes(), reference }))
        };
        Ok(self.each(address, look)?.into_iter().flatten().collect())
    }

    /// Tells a chart or manifests where the registry has each image.
    pub fn point_objects_at_registry(self, plan: &mut AppPlan, address: &Address) -> Result<()> {
        let Some(objects) = &mut plan.cluster else { return Ok(()) };
        objects.places = self.references(address)?;
        // Another image's new digest must not restart the app.
        let said =
            objects.site_override.clone().unwrap_or_default() + &String::from_iter(objects.values.values().cloned());
        objects
            .places
            .retain(|name, place| objects.spec.images.values().any(|own| own == name) || said.contains(place.as_str()));
        plan.service.pod.pull_secret = self.settings()?.pull_secret(address);
        Ok(())
    }

    /// Has an app that runs in the image `name` refer to it as the registry does.
    pub fn point_at_registry(self, plan: &mut AppPlan, name: &str, address: &Address) -> Result<()> {
        let Some(image) = self.product.images.get(name).filter(|_| plan.service.image.is_some()) else { return Ok(()) };
        if plan.manager == Backend::Kubernetes {
            plan.service.image = Some(address.reference(name, image.published())?);
            plan.service.pod.pull_secret = self.settings()?.pull_secret(address);
        } else {
            // podman gets this one architecture from the installer, since its machine may reach no registry.
            plan.service.image = Some(address.reference(name, &image.digest)?);
        }
        Ok(())
    }
}
