//! The rules for names.

use anyhow::{Result, ensure};

/// Checks the name of a product, app, machine or image. Such names become folders, units and accounts.
pub fn check_name(name: &str) -> Result<()> {
    ensure!(
        name.len() <= 64
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)),
        "{name:?} cannot be a name: use up to 64 letters, digits, `-`, `_` and `.`, and start with a letter or digit"
    );
    Ok(())
}

/// Checks the name of an environment variable.
pub fn check_variable(name: &str) -> Result<()> {
    ensure!(
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
        "{name:?} cannot be an environment variable: use letters, digits and `_`, and do not start with a digit"
    );
    Ok(())
}
