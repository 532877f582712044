//! The installer's bill of materials, in CycloneDX 1.6.
//!
//! Its digests are those that the packer works out anyway, and it holds no time and no random number, so it costs the
//! build next to nothing and leaves it reproducible.

mod crates;
mod inventory;

use anyhow::Result;
use knarr::archive::Part;
use knarr::internal::packages::ListedPackage;
use knarr::internal::sha256::Sha256;
use packageurl::PackageUrl;
use serde_json::{Value, json};

use crate::project::Project;
use crate::stub::Stub;
use inventory::File;
pub use inventory::Inventory;

const KNARR_VERSION: &str = env!("CARGO_PKG_VERSION");

/// The document for an installer with these parts.
pub fn write(project: &Project, stub: &Stub, parts: &[Part], inventory: &Inventory) -> Result<Vec<u8>> {
    let (mut components, mut incomplete) = (Vec::new(), Vec::new());
    for part in parts {
        let (files, unlisted) = inventory.take(&part.name);
        components.push(describe_part(project, part, &files, unlisted)?);
        incomplete.extend((unlisted > 0).then_some(&part.name));
    }
    let crates = crates::Crates::of(stub.crates()?, &stub.bytes)?;
    components.push(json!({
        "type": "application", "bom-ref": "knarr:stub", "name": "knarr-stub", "version": KNARR_VERSION,
        "hashes": hashes(Sha256::digest(&stub.bytes)),
        "properties": [property("crates-as-locked", crates.as_locked)],
        "components": crates.components,
    }));
    let (product, references) = (&project.product, Vec::from_iter(components.iter().map(|it| &it["bom-ref"])));
    let mut document = json!({
        "bomFormat": "CycloneDX", "specVersion": "1.6", "version": 1,
        "metadata": {
            "tools": {"components": [{"type": "application", "name": "knarr", "version": KNARR_VERSION}]},
            "component": {
                "type": "application", "bom-ref": "knarr:product", "name": product.name, "version": product.version,
            },
        },
        "dependencies": [{"ref": "knarr:product", "dependsOn": references}],
    });
    document["components"] = components.into();
    if !project.needs.is_empty() {
        document["metadata"]["properties"] = json!([property("needs", serde_json::to_string(&project.needs)?)]);
    }
    if !incomplete.is_empty() {
        document["compositions"] = json!([{"aggregate": "incomplete", "assemblies": incomplete}]);
    }
    let mut text = serde_json::to_vec_pretty(&document)?;
    text.push(b'\n');
    Ok(text)
}

fn describe_part(project: &Project, part: &Part, files: &[File], unlisted: u64) -> Result<Value> {
    let (kind, name) = match part.name.split_once('/') {
        Some(("apps" | "modules", name)) => ("application", name),
        Some(("machines", name)) => ("operating-system", name),
        Some(("images", name)) => ("container", name),
        _ => ("file", part.name.as_str()),
    };
    let mut properties =
        vec![property("part", &part.name), property("digest", &part.digest), property("bytes", part.bytes)];
    properties.extend((unlisted > 0).then(|| property("unlisted-files", unlisted)));
    let mut component = json!({"type": kind, "bom-ref": part.name, "name": name, "properties": properties});
    if let Some(image) = project.product.images.get(name).filter(|_| kind == "container") {
        component["version"] = image.digest.as_str().into();
        if let Some((list, pulled)) = component["properties"].as_array_mut().zip(image.pulled.as_ref()) {
            list.push(property("pulled", pulled));
        }
    }
    match files {
        [File { path, sha256, .. }] if *path == part.name => add_hash(&mut component, *sha256),
        _ => component["components"] = files.iter().map(|file| describe_file(project, file)).collect::<Result<_>>()?,
    }
    Ok(component)
}

fn describe_file(project: &Project, File { path, bytes, sha256 }: &File) -> Result<Value> {
    let mut component = json!({"type": "file", "name": path, "properties": [property("bytes", bytes)]});
    if let Some(ListedPackage { format, name, version, arch }) = project.packages.get(path) {
        // A package does not say which distribution it is from, which the namespace would be.
        let mut purl = PackageUrl::new(format.extension(), name)?;
        purl.with_version(version)?.add_qualifier("arch", arch)?;
        component = json!({
            "type": "library", "name": name, "version": version, "purl": purl.to_string(),
            "properties": [property("path", path), property("bytes", bytes)],
        });
    }
    add_hash(&mut component, *sha256);
    Ok(component)
}

fn add_hash(component: &mut Value, sha256: Option<[u8; 32]>) {
    if let Some(sha256) = sha256 {
        component["hashes"] = hashes(sha256);
    }
}

fn hashes(sha256: [u8; 32]) -> Value {
    json!([{"alg": "SHA-256", "content": hex::encode(sha256)}])
}

fn property(name: &str, value: impl ToString) -> Value {
    json!({"name": format!("knarr:{name}"), "value": value.to_string()})
}
