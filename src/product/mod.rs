//! What an installer installs. A [`ComponentSpec`] is one app.

#[doc(hidden)]
mod backends;
#[doc(hidden)]
pub mod cloud_config;
mod component;
mod machine;
#[doc(hidden)]
mod manifest;
#[doc(hidden)]
pub mod part;
#[doc(hidden)]
pub(crate) mod redfish;
#[doc(hidden)]
mod settings;
#[doc(hidden)]
pub mod template;
pub(crate) mod yaml;

use anyhow::{Result, ensure};

pub use component::{ComponentSpec, FileSource, Health, Hooks, Probe, Stop};
pub use machine::Firmware;
#[doc(hidden)]
pub use {
    backends::{OciSpec, TerraformSpec},
    machine::{DiskFormat, KvmSpec, MachineSpec},
    manifest::{ImageSpec, KeyChanges, Limits, ModuleSpec, Placement, Product, Requirements, Runtime, ValueSpec},
    redfish::RedfishSpec,
    settings::{Forward, Key, Keys, Settings},
};

/// Checks the name of a product, app, machine or image. Such names become folders, units and accounts.
#[doc(hidden)]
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
#[doc(hidden)]
pub fn check_variable(name: &str) -> Result<()> {
    ensure!(
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
        "{name:?} cannot be an environment variable: use letters, digits and `_`, and do not start with a digit"
    );
    Ok(())
}
