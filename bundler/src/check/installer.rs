//! The top-level fields of the manifest, which the flow has no say in.

use anyhow::Context;
use knarr::internal::product::{Product, check_name};

use super::checker::Checker;
use super::{keys, value};

/// Checks the fields, and puts them into `product`.
pub fn check(checker: &Checker, product: &mut Product) {
    let Checker { manifest, root, .. } = checker;
    if let Some(name) = &manifest.name {
        root.get("name").ok(check_name(name));
        product.name = name.clone();
    }
    let parse = |text: &String| text.parse().with_context(|| format!("{text:?} is not a version such as 1.4.0"));
    if let Some(version) = manifest.version.as_ref().and_then(|text| root.get("version").ok(parse(text))) {
        product.version = version;
    }
    for (name, written) in &manifest.values {
        value::check(checker, name, &written.0);
        product.values.insert(name.clone(), written.0.clone());
    }
    product.requires = manifest.requires.clone();
    product.keys = keys::check(checker);
}
