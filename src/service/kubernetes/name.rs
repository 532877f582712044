//! What a cluster takes as a name.

/// Whether `name` is a DNS label, as most names in a cluster must be.
pub fn is_label(name: &str) -> bool {
    (1..64).contains(&name.len())
        && name.trim_matches('-') == name
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

/// A chart makes names and labels of its release's name, often with no quotes around it.
pub fn check_release_name(name: &str) -> anyhow::Result<()> {
    let fits = is_label(name) && name.len() <= 53 && name.starts_with(|c: char| c.is_ascii_lowercase());
    anyhow::ensure!(
        fits,
        "in a cluster, {name:?} cannot be a name: use up to 53 small letters, digits and inner `-`, first a letter"
    );
    anyhow::ensure!(
        crate::product::yaml_data::plain(name).is_string(),
        "YAML does not take `{name}` for a name: choose another"
    );
    Ok(())
}
