//! What a cluster takes as a name.

/// Whether `name` is a DNS label, as most names in a cluster must be.
pub fn is_label(name: &str) -> bool {
    (1..64).contains(&name.len())
        && name.trim_matches('-') == name
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}
