//! The installer's bill of materials, in CycloneDX 1.6.
//!
//! Its digests are those that the packer works out anyway, and it holds no time and no random number, so it leaves the
//! build reproducible. Scanners read only the components at the top, so every package is there, and `dependencies` says
//! which part has it.

mod crates;
mod guest;
mod inventory;
mod packages;
mod system;

use std::collections::BTreeMap;

use anyhow::Result;
use knarr::archive::Part;
use knarr::internal::docker::text;
use knarr::internal::packages::Format;
use knarr::internal::sha256::Sha256;
use serde_json::{Value, json};

use crate::project::{Project, Source};
use crate::stub::Stub;
use inventory::File;
pub use inventory::Inventory;
use packages::System;
use system::Distribution;

const KNARR_VERSION: &str = env!("CARGO_PKG_VERSION");

/// The document for an installer with these parts.
pub fn write(project: &Project, stub: &Stub, parts: &[Part], inventory: &Inventory) -> Result<Vec<u8>> {
    let (mut components, mut incomplete, mut contents) = (Vec::new(), Vec::new(), Contents::default());
    let systems =
        BTreeMap::from_iter(parts.iter().filter_map(|part| Some((&*part.name, System::within(project, &part.name)?))));
    inventory.add_shared(&project.shared);
    for part in parts {
        let (files, unlisted) = inventory.take(&part.name);
        let system = systems.get(&*part.name);
        components.push(describe_part(project, part, &files, unlisted, system));
        incomplete
            .extend((unlisted > 0 || system.is_some_and(|system| system.packages.is_empty())).then_some(&part.name));
        for package in system.iter().flat_map(|system| &system.packages) {
            let distribution = system.and_then(|system| system.distribution.as_ref());
            contents.add(&part.name, distribution, package.component(&part.name, distribution)?);
        }
        files.iter().try_for_each(|file| contents.add_carried(project, &systems, &part.name, file))?;
    }
    let crates = crates::Crates::of(stub.crates()?, &stub.bytes)?;
    components.push(json!({
        "type": "application", "bom-ref": "knarr:stub", "name": "knarr-stub", "version": KNARR_VERSION,
        "hashes": hashes(Sha256::digest(&stub.bytes)),
        "properties": [property("crates-as-locked", crates.as_locked)],
    }));
    for mut library in crates.components {
        library["bom-ref"] = format!("knarr:stub#{}", text(&library["purl"])).into();
        contents.add("knarr:stub", None, library);
    }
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
    contents.finish(&mut components, &mut document["dependencies"]);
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

fn describe_part(project: &Project, part: &Part, files: &[File], unlisted: u64, system: Option<&System>) -> Value {
    let (kind, name) = match part.name.split_once('/') {
        Some(("apps" | "modules", name)) => ("application", name),
        // A scanner would take an `operating-system` for the distribution of the packages.
        Some(("machines", name)) => ("platform", name),
        Some(("images", name)) => ("container", name),
        _ => ("file", part.name.as_str()),
    };
    let mut properties =
        vec![property("part", &part.name), property("digest", &part.digest), property("bytes", part.bytes)];
    properties.extend((unlisted > 0).then(|| property("unlisted-files", unlisted)));
    properties.extend(system.iter().flat_map(|system| system.properties.clone()));
    let mut component = json!({"type": kind, "bom-ref": part.name, "name": name, "properties": properties});
    if let Some(image) = project.product.images.get(name).filter(|_| kind == "container") {
        component["version"] = image.digest.as_str().into();
        if let Some((list, pulled)) = component["properties"].as_array_mut().zip(image.pulled.as_ref()) {
            list.push(property("pulled", pulled));
        }
    }
    match files {
        [File { path, sha256, .. }] if *path == part.name => add_hash(&mut component, *sha256),
        _ => component["components"] = files.iter().map(describe_file).collect(),
    }
    component
}

fn describe_file(File { path, bytes, sha256 }: &File) -> Value {
    let mut component = json!({"type": "file", "name": path, "properties": [property("bytes", bytes)]});
    add_hash(&mut component, *sha256);
    component
}

/// The packages and the crates.
#[derive(Default)]
struct Contents {
    libraries: Vec<Value>,
    /// Their references, by the part that has them and by the distribution that they are of.
    of_parts: BTreeMap<String, Vec<Value>>,
    of_distributions: BTreeMap<Distribution, Vec<Value>>,
}

impl Contents {
    fn add(&mut self, part: &str, distribution: Option<&Distribution>, library: Value) {
        self.of_parts.entry(part.to_owned()).or_default().push(library["bom-ref"].clone());
        if let Some(distribution) = distribution {
            self.of_distributions.entry(distribution.clone()).or_default().push(library["bom-ref"].clone());
        }
        self.libraries.push(library);
    }

    /// A package file does not say which distribution it is for. That is the one that it is installed on.
    fn add_carried(
        &mut self,
        project: &Project,
        systems: &BTreeMap<&str, System>,
        part: &str,
        file: &File,
    ) -> Result<()> {
        let (Some(listed), Some(Source::Files(sources))) = (project.packages.get(&file.path), project.parts.get(part))
        else {
            return Ok(());
        };
        let Some(package) = packages::of_file(&sources[&file.path[part.len() + 1..]], listed.format)? else {
            return Ok(());
        };
        let machine =
            project.machine_with_packages(part).and_then(|machine| systems.get(&*format!("machines/{machine}")));
        let required = project.product.requires.os.first().map(|name| Distribution::named(name));
        let usual = || Distribution::named(if listed.format == Format::Deb { "debian" } else { "redhat" });
        let distribution = machine.map_or(required, |machine| machine.distribution.clone()).unwrap_or_else(usual);
        let mut component = package.component(part, Some(&distribution))?;
        add_hash(&mut component, file.sha256);
        component["properties"].as_array_mut().into_iter().for_each(|list| list.push(property("path", &file.path)));
        self.add(part, Some(&distribution), component);
        Ok(())
    }

    fn finish(self, components: &mut Vec<Value>, dependencies: &mut Value) {
        let mut edges = self.of_parts;
        for (Distribution(name, version), packages) in
            self.of_distributions.into_iter().filter(|(it, _)| !it.1.is_empty())
        {
            let reference = format!("knarr:os#{name}-{version}");
            components
                .push(json!({"type": "operating-system", "bom-ref": reference, "name": name, "version": version}));
            edges.insert(reference, packages);
        }
        components.extend(self.libraries);
        let edges = edges.into_iter().map(|(from, to)| json!({"ref": from, "dependsOn": to}));
        dependencies.as_array_mut().into_iter().zip([edges]).for_each(|(list, edges)| list.extend(edges));
    }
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
