//! The top-level fields of the manifest, which the flow has no say in.

use anyhow::{Result, bail};
use knarr::internal::product::{Product, Version, check_name};

use super::checker::Checker;
use super::{keys, value};

/// Checks the fields, and puts them into `product`.
pub fn check(checker: &Checker, product: &mut Product) {
    let Checker { manifest, root, .. } = checker;
    if let Some(name) = &manifest.name {
        root.get("name").ok(check_name(name));
        product.name = name.clone();
    }
    let version = manifest.version.as_ref().and_then(|text| root.get("version").ok(text.parse::<Version>()));
    let oldest = manifest.upgrades_from.as_ref().map(|text| oldest_version(text, version.as_ref()));
    product.upgrades_from = oldest.and_then(|oldest| root.get("upgrades_from").ok(oldest));
    if let Some(version) = version {
        product.version = version;
    }
    for (name, written) in &manifest.values {
        value::check(checker, name, &written.0);
        product.values.insert(name.clone(), written.0.clone());
    }
    for name in manifest.requires.sysctls.keys() {
        let is_word =
            |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let rule = "write the setting as `sysctl` does, such as \"vm.max_map_count\"";
        root.get("requires").get("sysctls").key(name).require(name.contains('.') && name.split('.').all(is_word), rule);
    }
    product.requires = manifest.requires.clone();
    product.keys = keys::check(checker);
}

fn oldest_version(text: &str, own: Option<&Version>) -> Result<Version> {
    let oldest: Version = text.parse()?;
    if let Some(own) = own.filter(|own| oldest.cmp_precedence(own).is_ge()) {
        bail!("{oldest} is not older than this release, {own}: name the oldest version that it may replace");
    }
    Ok(oldest)
}
