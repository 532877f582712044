//! Reading a file of manifests, a folder of them, or a kustomization.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use knarr::internal::cluster::ObjectId;
use knarr::internal::docker::{entries, text};
use knarr::internal::flow::read_source;
use knarr::internal::os_metadata::is_os_metadata;
use knarr::internal::process;
use serde_json::Value;

use super::streams;
use crate::check::checker::Checker;
use crate::check::document::Location;

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Gives them as one stream. Since other tools use `${{ }}` too, only the manifest's own names are Knarr's to replace.
pub fn read(checker: &Checker, location: &Location, path: &Path) -> Result<String> {
    let is_meant = |name: &str| {
        let is_image = name.strip_prefix("image.").is_some_and(|image| checker.declares("images", image));
        let is_meant = is_image || checker.declares("values", name) || checker.certificate_part(name).is_some();
        if !is_meant && !name.is_empty() {
            location.warn(format!(
                "`{name}` is not among the `values`, so `${{{{ {name} }}}}` is applied as it is written"
            ));
        }
        is_meant
    };
    let folder =
        if KUSTOMIZATIONS.iter().any(|name| path.ends_with(name)) { path.parent().unwrap_or(path) } else { path };
    if KUSTOMIZATIONS.iter().any(|name| folder.join(name).is_file()) {
        return streams::normalise(&kustomize(&Path::new(".").join(folder))?, "what Kustomize gives", &is_meant);
    }
    let read = |file: PathBuf| streams::normalise(&read_source(&file)?, &file.display().to_string(), &is_meant);
    files(path)?.into_iter().map(read).collect()
}

fn files(path: &Path) -> Result<Vec<PathBuf>> {
    let is_seen = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !(entry.file_name().as_encoded_bytes().starts_with(b".") || is_os_metadata(entry.path()))
    };
    let all = walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_seen);
    let all = all.map(|entry| Ok(entry?.into_path())).collect::<Result<Vec<_>>>()?;
    let is_manifest = |file: &PathBuf| {
        file == path || file.extension().is_some_and(|end| ["yaml", "yml", "json"].iter().any(|it| end == *it))
    };
    Ok(all.into_iter().filter(|file| file.is_file() && is_manifest(file)).collect())
}

fn kustomize(folder: &Path) -> Result<String> {
    let ways = [("kustomize", "build"), ("kubectl", "kustomize")];
    let found = ways.into_iter().find(|(program, _)| process::find(program).is_some());
    let (program, verb) =
        found.context("this is a kustomization, which needs kustomize or kubectl on this machine; install one")?;
    process::command(program).arg(verb).arg(folder).run()
}

/// `written` are the same objects before any value is put in.
pub fn check_objects(location: &Location, objects: &[Value], written: &[Value]) {
    let mut seen = Vec::new();
    for (object, written) in objects.iter().zip(written) {
        let id = ObjectId::of(object, "");
        if [&id.api_version, &id.kind, &id.name].iter().any(|field| field.is_empty()) {
            let start: String = object.to_string().chars().take(60).collect();
            location.error(format!(
                "each object needs an `apiVersion`, a `kind` and a `metadata.name`, and this one lacks some: {start}"
            ));
            continue;
        }
        location.require(!seen.contains(&id), format!("{id} is there twice; remove one"));
        let mut fields = ["labels", "annotations"].into_iter().flat_map(|field| entries(&object["metadata"][field]));
        if let Some((key, value)) = fields.find(|(_, value)| !value.is_string()) {
            location
                .error(format!("{id} has `{key}: {value}`, which is no text to Kubernetes; put the value in quotes"));
        }
        let is_fixed = |field: &str| entries(&written[field]).any(|(_, value)| !text(value).contains("${{"));
        if id.kind == "Secret" && (is_fixed("data") || is_fixed("stringData")) {
            location.warn(format!("anyone who has the installer can read {id}; to have the site answer, write \"${{{{ NAME }}}}\" in `stringData`"));
        }
        seen.push(id);
    }
}
