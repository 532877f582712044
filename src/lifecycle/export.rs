//! `export`.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::admission::Installer;
use super::frontend::Frontend;
use crate::appliance::export::{Appliance, Exported};
use crate::appliance::format::Format;
use crate::orchestration::prepared::declare_built_in;
use crate::site::DesiredState;

/// Makes an appliance of a trusted installer. It checks each byte as it copies it, and changes nothing of any site.
pub fn export(frontend: &dyn Frontend, installer: &Installer, format: Format, output: &Path) -> Result<Exported> {
    ensure!(!installer.is_probe(), "a probe has no disk to export");
    let policy =
        &installer.admission.as_ref().context("give the keys that the appliance is to trust, with --trust")?.policy;
    let desired = declare_built_in(DesiredState::of(installer.archive.clone())?)?;
    let appliance = Appliance { installer: &installer.archive, desired: &desired, policy, events: frontend.events() };
    appliance.export(&frontend.options().given, format, output)
}
