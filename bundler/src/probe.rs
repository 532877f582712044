//! `knarr build --probe`: all that preflight needs of an installer, without its payload.

use anyhow::Result;
use knarr::archive::{Packer, Part, SEAL_BYTES};
use knarr::internal::archive::SHARED_PART;
use knarr::internal::install::Outline;
use knarr::internal::product::{Placement, part};

use crate::project::Project;

/// About what a frame and a part take in the index.
const INDEX_ROW_BYTES: (u64, u64) = (88, 256);

/// Whether a probe carries this part of the project: only what describes the packages, and the modules that are asked
/// for a plan on the host.
pub fn carries(project: &Project, name: &str) -> bool {
    let on_host = |kind: &str| project.host_steps().any(|step| step.module_kind() == kind);
    let mut modules = project.product.modules.iter();
    [part::PACKAGE_LIST, SHARED_PART].contains(&name)
        || project.product.apps.keys().any(|app| name == part::package_headers(&part::app_packages(app)))
        || modules.any(|(kind, spec)| part::module(kind) == name && (spec.on == Placement::Host || on_host(kind)))
}

/// Adds what is known of the installer that has these parts.
pub fn add_outline(packer: &mut Packer, stub: &[u8], project: &Project, parts: &[Part]) -> Result<()> {
    let stored = |part: &Part| part.packed_bytes + part.frames * INDEX_ROW_BYTES.0 + INDEX_ROW_BYTES.1;
    let bytes = (stub.len() + SEAL_BYTES) as u64 + parts.iter().map(stored).sum::<u64>();
    let outline = Outline { bytes, parts: parts.to_vec(), needs: project.needs.clone() };
    packer.add_bytes(part::PROBE, 0o644, &serde_json::to_vec(&outline)?)
}
