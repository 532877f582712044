//! `knarr.lock`: the digest that each tag had when it was first pulled.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use knarr::internal::docker::entries;
use knarr::internal::{fsx, text};
use serde_json::{Value, json};

use crate::image::Reference;

const NAME: &str = "knarr.lock";
const FORMAT: u32 = 1;

pub struct Lock {
    path: PathBuf,
    read: BTreeMap<Reference, String>,
    pins: BTreeMap<Reference, String>,
    /// The images that this run has asked about.
    used: BTreeSet<Reference>,
}

impl Lock {
    /// The one beside the manifest in `folder`, which need not exist.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(NAME);
        let parse = || {
            let document: Value = serde_json::from_str(&text::read(&path)?)?;
            ensure!(
                document["format"] == FORMAT,
                "its `format` is {}, and this Knarr reads {FORMAT}",
                document["format"]
            );
            ensure!(document["images"].is_object(), "it has no `images`");
            let pin = |(name, digest): (&String, &Value)| {
                let pinned: Reference = format!("{name}@{}", digest.as_str().unwrap_or_default()).parse()?;
                Ok((name.parse()?, pinned.digest.unwrap_or_default()))
            };
            entries(&document["images"]).map(pin).collect::<Result<BTreeMap<_, _>>>()
        };
        let unreadable = || format!("cannot read {}; mend it, or delete it to pin the images again", path.display());
        let read = if path.exists() { parse().with_context(unreadable)? } else { BTreeMap::new() };
        Ok(Self { path, pins: read.clone(), read, used: BTreeSet::new() })
    }

    pub fn digest_of(&mut self, image: &Reference) -> Option<String> {
        self.used.insert(image.clone());
        self.pins.get(image).cloned()
    }

    pub fn pin(&mut self, image: &Reference, digest: &str) {
        self.pins.insert(image.clone(), digest.to_owned());
    }

    pub fn drop_unused(&mut self) {
        self.pins.retain(|image, _| self.used.contains(image));
    }

    /// Writes it, if it has changed.
    pub fn save(&self) -> Result<()> {
        if self.pins == self.read {
            return Ok(());
        }
        let images = Value::from_iter(self.pins.iter().map(|(image, digest)| (image.to_string(), digest.as_str())));
        fsx::write(&self.path, 0o644, format!("{:#}\n", json!({"format": FORMAT, "images": images})))
    }
}
