//! Reads an OCI layout, an OCI archive or the output of `docker save`.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use knarr::internal::docker::items;
use knarr::internal::fsx;
use knarr::internal::os_metadata::is_os_metadata;
use serde_json::Value;

use super::layout::{CONFIG, Image, LAYER, blob_path, read_json, scratch};
use crate::stub::Arch;
use knarr::internal::registry::Reference;

/// How deep one index may point at another.
const MAX_DEPTH: usize = 4;

/// The one image for `arch` in a folder or archive. Every digest is proven and kept. With `whole`, so is its index.
/// Of several images, the one with the name `wanted` is taken.
pub fn load(path: &Path, arch: Arch, whole: bool, wanted: Option<&Reference>) -> Result<Image> {
    let read = || {
        let scratch = scratch()?;
        let folder = top_of(crate::import::as_folder(&path.to_owned().into(), scratch.path())?)?;
        let image = match ["index.json", "manifest.json"].map(|name| folder.join(name).exists()) {
            [true, _] => from_layout(&folder, arch, whole, wanted)?,
            [_, true] => from_docker(&folder, wanted)?,
            _ => bail!("it has neither index.json nor manifest.json; make it with `podman save` or `docker save`"),
        };
        check_platform(&image.config()?.1, arch)?;
        Ok(image)
    };
    read().with_context(|| format!("cannot use the image {}", path.display()))
}

/// An archive of a layout's folder has that folder at its top.
fn top_of(folder: PathBuf) -> Result<PathBuf> {
    let mut entries = fsx::entries(&folder)?;
    entries.retain(|entry| !is_os_metadata(entry));
    Ok(entries.pop().filter(|last| entries.is_empty() && last.is_dir() && !last.is_symlink()).unwrap_or(folder))
}

pub(super) fn check_platform(config: &Value, arch: Arch) -> Result<()> {
    let (os, architecture) = (&config["os"], &config["architecture"]);
    ensure!(fits(config, arch), "it is for {os} on {architecture}; export one for linux/{}", arch.debian_name());
    Ok(())
}

/// Every processor runs the baseline of its architecture.
pub(super) fn prefer_baseline(entries: &mut Vec<Value>) {
    narrow(entries, |entry| matches!(entry["platform"]["variant"].as_str(), None | Some("v1" | "v8")));
}

/// The names that an entry of `index.json` or of `manifest.json` gives its image.
fn tags_of(entry: &Value) -> Vec<Reference> {
    let annotated =
        ["io.containerd.image.name", "org.opencontainers.image.ref.name"].map(|key| &entry["annotations"][key]);
    let names = items(&entry["RepoTags"]).iter().chain(annotated).filter_map(Value::as_str);
    names.filter(|name| name.contains([':', '/'])).filter_map(|name| name.parse().ok()).collect()
}

/// Of several entries, those with the name `wanted`, if any has it.
fn named(entries: &Value, wanted: Option<&Reference>) -> Vec<Value> {
    let mut entries = items(entries).to_vec();
    narrow(&mut entries, |entry| wanted.is_some_and(|wanted| tags_of(entry).contains(wanted)));
    entries
}

pub(super) fn fits(platform: &Value, arch: Arch) -> bool {
    platform["os"] == "linux" && platform["architecture"] == arch.debian_name()
}

fn only<T>(found: &[T]) -> Result<&T> {
    let [only] = found else { bail!("it holds {} images for this architecture; export exactly one", found.len()) };
    Ok(only)
}

fn from_layout(folder: &Path, arch: Arch, whole: bool, wanted: Option<&Reference>) -> Result<Image> {
    let (listed, mut found) = (named(&read_json(&folder.join("index.json"))?["manifests"], wanted), Vec::new());
    collect(folder, &serde_json::json!({"manifests": listed}), arch, MAX_DEPTH, &mut found)?;
    // Signatures, attestations and other architectures may be listed with no platform, or not be there at all.
    narrow(&mut found, |entry| config_of(folder, entry).is_some_and(|config| fits(&config, arch)));
    prefer_baseline(&mut found);
    let descriptor = only(&found)?;
    let mut image = Image::empty()?;
    image.tags = listed.iter().flat_map(tags_of).collect();
    copy_tree(&image, folder, descriptor, MAX_DEPTH)?;
    // With the containerd store, Docker saves a pulled image's whole index but only the architectures that it has.
    let saved_by_docker = whole && folder.join("manifest.json").exists();
    image.partial_index = saved_by_docker && !is_complete(folder, &read_json(&folder.join("index.json"))?, MAX_DEPTH);
    if whole && !image.partial_index {
        image.index = copy_index(&image, folder, descriptor)
            .context("Federate pushes every architecture of its index; export them all, or one with no index")?;
    }
    image.finish(descriptor)
}

/// Of several entries, keeps those that are `wanted`, unless none is.
fn narrow(entries: &mut Vec<Value>, wanted: impl Fn(&Value) -> bool) {
    if entries.len() > 1 && entries.iter().any(&wanted) {
        entries.retain(wanted);
    }
}

fn read_blob(folder: &Path, descriptor: &Value) -> Result<Value> {
    read_json(&blob_path(folder, descriptor)?)
}

/// The configuration of the image that an entry of an index names. An artifact, such as a signature, has none.
fn config_of(folder: &Path, entry: &Value) -> Option<Value> {
    let manifest = read_blob(folder, entry).ok().filter(|manifest| manifest["artifactType"].is_null())?;
    let config = read_blob(folder, &manifest["config"]).ok()?;
    config["os"].as_str().is_some_and(|os| !["", "unknown"].contains(&os)).then_some(config)
}

fn is_index(entry: &Value) -> bool {
    entry["mediaType"].as_str().is_some_and(|kind| kind.contains(".index.") || kind.contains(".list."))
}

/// Whether the layout has every blob that a manifest or an index leads to.
fn is_complete(folder: &Path, document: &Value, depth: usize) -> bool {
    let has = |blob: &Value| blob.is_null() || blob_path(folder, blob).is_ok_and(|path| path.is_file());
    let has_all =
        |child: &Value| depth > 0 && read_blob(folder, child).is_ok_and(|it| is_complete(folder, &it, depth - 1));
    items(&document["layers"]).iter().chain([&document["config"]]).all(has)
        && items(&document["manifests"]).iter().all(has_all)
}

/// Copies a manifest or an index, with all that it refers to.
fn copy_tree(image: &Image, folder: &Path, descriptor: &Value, depth: usize) -> Result<()> {
    ensure!(depth > 0, "its indexes are nested more than {MAX_DEPTH} deep");
    if blob_path(image.path(), descriptor)?.exists() {
        return Ok(());
    }
    image.copy(folder, descriptor)?;
    let document = read_json(&blob_path(image.path(), descriptor)?)?;
    if let Some(children) = document["manifests"].as_array() {
        return children.iter().try_for_each(|child| copy_tree(image, folder, child, depth - 1));
    }
    items(&document["layers"]).iter().chain([&document["config"]]).try_for_each(|blob| image.copy(folder, blob))
}

/// Copies the index that lists `manifest` among other architectures, if there is one, and gives its digest.
fn copy_index(image: &Image, folder: &Path, manifest: &Value) -> Result<Option<String>> {
    let path = folder.join("index.json");
    let listing = read_json(&path)?;
    let mut entries = items(&listing["manifests"]).to_vec();
    // What only refers to the image is no part of its index.
    entries.retain(|entry| is_index(entry) || entry["platform"].is_object() || config_of(folder, entry).is_some());
    let index = match entries.first() {
        Some(first) if entries.iter().all(|entry| entry["digest"] == first["digest"]) => first.clone(),
        // The layout's own list is the index.
        _ if entries.iter().all(|entry| entry["platform"].is_object()) => image.add_file("", &path)?,
        _ => manifest.clone(),
    };
    if index["digest"] == manifest["digest"] {
        return Ok(None);
    }
    entries.iter().try_for_each(|entry| copy_tree(image, folder, entry, MAX_DEPTH))?;
    Ok(index["digest"].as_str().map(str::to_owned))
}

/// Gathers the descriptors of the manifests that may be for `arch`. An image with several tags is listed several times.
fn collect(folder: &Path, index: &Value, arch: Arch, depth: usize, found: &mut Vec<Value>) -> Result<()> {
    ensure!(depth > 0, "its indexes are nested more than {MAX_DEPTH} deep");
    for entry in items(&index["manifests"]).iter().filter(|it| it["platform"].is_null() || fits(&it["platform"], arch))
    {
        if is_index(entry) {
            collect(folder, &read_blob(folder, entry)?, arch, depth - 1, found)?;
        } else if !found.iter().any(|known| known["digest"] == entry["digest"]) {
            found.push(entry.clone());
        }
    }
    Ok(())
}

/// The older form of `docker save` has no manifest to keep, but the image's id and its layers' digests stay.
fn from_docker(folder: &Path, wanted: Option<&Reference>) -> Result<Image> {
    let listed = named(&read_json(&folder.join("manifest.json"))?, wanted);
    let entry = only(&listed)?;
    let member = |name: &Value| -> Result<PathBuf> {
        let inside = |name: &&str| Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        let path = name.as_str().filter(inside).and_then(|name| folder.join(name).canonicalize().ok());
        let top = fs_err::canonicalize(folder)?;
        path.filter(|path| path.starts_with(top)).with_context(|| format!("it lacks {name}; export it again"))
    };
    let mut image = Image::empty()?;
    image.tags = tags_of(entry);
    let config = member(&entry["Config"])?;
    let described = read_json(&config)?;
    let (names, digests) = (items(&entry["Layers"]), items(&described["rootfs"]["diff_ids"]));
    ensure!(names.len() == digests.len(), "its configuration does not list the same layers; export it again");
    let mut layers = Vec::new();
    for (name, digest) in names.iter().zip(digests) {
        let path = member(name)?;
        let packing = match crate::import::head(&path)?[..] {
            [0x1f, 0x8b, ..] => "+gzip",
            [0x28, 0xb5, 0x2f, 0xfd, ..] => "+zstd",
            _ => "",
        };
        let layer = image.add_file(&format!("{LAYER}{packing}"), &path)?;
        ensure!(!packing.is_empty() || layer["digest"] == *digest, "{name} does not match its digest; export it again");
        layers.push(layer);
    }
    let config = image.add_file(CONFIG, &config)?;
    image.compose(&config, &layers)
}
