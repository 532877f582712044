//! Getting a project's images into the engine, straight from the installer.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::sync::Mutex;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::home::Home;
use super::plan::ComposePlan;
use crate::archive::thread_pool;
use crate::docker::Engine;
use crate::install::image_layout::{self, described_blob};
use crate::install::payload::Payload;
use crate::json::{items, text};
use crate::product::compose::ComposeService;
use crate::product::part;
use crate::system;

const BLOCK: usize = 512;
const LOADS_AT_ONCE: usize = 4;
/// No registry is ever asked for a name under `localhost`.
const REPOSITORIES: &str = "localhost/knarr/";

/// What the engine calls a service's image. Its id would not do: with the containerd store, Docker has another.
pub(super) fn name(home: Home, service: &ComposeService) -> String {
    let words = service.image.to_lowercase();
    let words = Vec::from_iter(words.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()));
    format!("{REPOSITORIES}{}:{}", words.join("-"), tag(home, &service.image_id))
}

fn tag(home: Home, id: &str) -> String {
    format!("{}-{id:.32}", home.owner())
}

/// The names of all images that the app has put into the engine.
fn loaded(home: Home, engine: &Engine) -> Result<BTreeSet<String>> {
    let (images, own) = (engine.list("images", None)?, format!(":{}", tag(home, "")));
    let names = images.iter().flat_map(|image| items(&image["RepoTags"])).map(text);
    Ok(names.filter(|name| name.starts_with(REPOSITORIES) && name.contains(&own)).map(str::to_owned).collect())
}

/// Those of the product's images that the project needs and the engine lacks.
pub(super) fn missing(home: Home, engine: &Engine, plan: &ComposePlan) -> Result<BTreeSet<String>> {
    let loaded = loaded(home, engine)?;
    let lacking = plan.spec.services.values().filter(|service| !loaded.contains(&name(home, service)));
    Ok(lacking.map(|service| service.image.clone()).collect())
}

/// Takes away the app's names of all images but those with these ids. An image goes with its last name, unless a
/// container uses it.
pub(super) fn remove_others(home: Home, engine: &Engine, keep: &[&str]) -> Result<()> {
    for name in loaded(home, engine)?.iter().filter(|name| !keep.iter().any(|id| name.ends_with(&tag(home, id)))) {
        // Someone else's container may use it.
        let _ = engine.delete(&format!("/images/{name}?noprune=1"));
    }
    Ok(())
}

/// Each blob of these images once, by its path in a layout, with an image that has it and its size.
fn blobs(payload: &Payload, images: &BTreeSet<String>) -> Result<BTreeMap<String, (String, u64)>> {
    let mut blobs = BTreeMap::new();
    for part in images.iter().map(|image| part::image(image)) {
        let manifest = image_layout::manifest(payload, &part)?;
        for blob in items(&manifest["layers"]).iter().chain([&manifest["config"]]) {
            blobs.insert(described_blob(blob)?, (part.clone(), blob["size"].as_u64().unwrap_or_default()));
        }
    }
    Ok(blobs)
}

/// What [`load`] reports as its progress, in all.
pub fn size(payload: &Payload, images: &BTreeSet<String>) -> Result<u64> {
    Ok(groups(payload, images)?.iter().map(|(bytes, _)| bytes).sum())
}

/// The images that have the same first layer, with the bytes of each such group. The largest comes last.
fn groups(payload: &Payload, images: &BTreeSet<String>) -> Result<Vec<(u64, BTreeSet<String>)>> {
    let (mut by_base, mut groups) = (BTreeMap::<String, BTreeSet<String>>::new(), Vec::new());
    for image in images {
        let base = image_layout::manifest(payload, &part::image(image))?["layers"][0]["digest"].to_string();
        by_base.entry(base).or_default().insert(image.clone());
    }
    for group in by_base.into_values() {
        groups.push((blobs(payload, &group)?.values().map(|(_, bytes)| bytes).sum(), group));
    }
    groups.sort();
    Ok(groups)
}

/// An engine unpacks the layers of one archive one after another, so the groups go in side by side.
pub(super) fn load(
    home: Home,
    plan: &ComposePlan,
    images: &BTreeSet<String>,
    payload: &Payload,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<()> {
    let (workers, queue) = (system::cores().min(LOADS_AT_ONCE), Mutex::new(groups(payload, images)?));
    let next = || thread_pool::lock(&queue).pop();
    let work = || std::iter::from_fn(next).try_for_each(|(_, group)| load_group(home, plan, &group, payload, progress));
    thread_pool::run(workers, || (), work)?;
    // An engine flushes its list of layers, but not their files.
    rustix::fs::sync();
    Ok(())
}

fn load_group(
    home: Home,
    plan: &ComposePlan,
    images: &BTreeSet<String>,
    payload: &Payload,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<()> {
    let services: BTreeMap<_, _> = plan.spec.services.values().map(|service| (&service.image, service)).collect();
    let mut listing = Vec::new();
    for image in images {
        let manifest = image_layout::manifest(payload, &part::image(image))?;
        let layers: Vec<String> = items(&manifest["layers"]).iter().map(described_blob).collect::<Result<_>>()?;
        let names = [name(home, services[image])];
        listing.push(json!({"Config": described_blob(&manifest["config"])?, "RepoTags": names, "Layers": layers}));
    }
    let (engine, blobs, (mut reader, writer)) = (home.engine()?, blobs(payload, images)?, io::pipe()?);
    // A smaller pipe would have the two ends wait for each other.
    let _ = rustix::pipe::fcntl_setpipe_size(&writer, 1 << 20);
    let (loaded, written) = std::thread::scope(|scope| {
        let writing = scope.spawn(|| write_archive(writer, &listing.into(), &blobs, payload, progress));
        let loaded = engine.load(&mut reader);
        drop(reader);
        (loaded, writing.join().expect("writing does not panic"))
    });
    let is_cut_off = |error: &anyhow::Error| {
        error.downcast_ref().is_some_and(|it: &io::Error| it.kind() == io::ErrorKind::BrokenPipe)
    };
    let outcome = if written.as_ref().is_err_and(is_cut_off) { loaded } else { written.and(loaded) };
    outcome.with_context(|| format!("cannot load the images of {}", home.app))
}

/// Writes what `docker save` would. The list comes last, so that an engine loads nothing of a stream that breaks off.
fn write_archive(
    mut out: io::PipeWriter,
    listing: &Value,
    blobs: &BTreeMap<String, (String, u64)>,
    payload: &Payload,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<()> {
    let padding = |bytes: u64| &[0; BLOCK][..(bytes.next_multiple_of(BLOCK as u64) - bytes) as usize];
    for (path, (part, bytes)) in blobs {
        out.write_all(header(path, *bytes)?.as_bytes())?;
        payload.stream(part, path, &mut |run| {
            progress(run.len() as u64);
            Ok(out.write_all(run)?)
        })?;
        out.write_all(padding(*bytes))?;
    }
    let listing = listing.to_string();
    out.write_all(header("manifest.json", listing.len() as u64)?.as_bytes())?;
    Ok(out.write_all(&[listing.as_bytes(), padding(listing.len() as u64), &[0; 2 * BLOCK]].concat())?)
}

fn header(path: &str, bytes: u64) -> Result<tar::Header> {
    let mut header = tar::Header::new_gnu();
    header.set_path(path)?;
    header.set_size(bytes);
    header.set_mode(0o644);
    header.set_cksum();
    Ok(header)
}
