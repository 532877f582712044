//! Gets a finished installer across the gap: in parts, with parity, or as a patch. `docs/format.md` has the formats.
//!
//! Nothing here is signed or trusted. Each way ends in the installer's own bytes, which its signatures then prove.

mod carried;
mod medium;
pub mod parity;
pub mod patch;
pub mod volume;

use std::sync::Arc;

use anyhow::Result;

use crate::archive::{Archive, Source};
use crate::event::Events;
pub use carried::Carried;
use patch::Patch;

/// What arrived is not what was sent, and cannot be made so.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Lost(String);

/// Proves an installer or a patch against its own seal, whoever signed it. Gives the release that it is or leads to.
pub fn prove(source: Arc<dyn Source>, events: &Events) -> Result<Arc<Archive>> {
    let patch = Patch::open(source.clone())?;
    let archive = match &patch {
        Some(patch) => patch.target().clone(),
        None => Arc::new(Archive::from_source(source)?),
    };
    crate::trust::signers(archive.seal().statement.text(), &archive.seal().signatures)?;
    if patch.is_none() {
        events.transfer(format!("Verifying {}", title(&archive)), archive.source().size());
        archive.verify_digests(&|bytes| events.progress(bytes))?;
    }
    Ok(archive)
}

/// Why a file that was to be a patch is none. Its start may be what is damaged.
pub fn not_a_patch(file: &std::path::Path) -> Lost {
    Lost(format!("{} is not a patch that `knarr diff` made, or its start is damaged", file.display()))
}

/// A release's name and version.
pub fn title(archive: &Archive) -> String {
    let statement = &archive.seal().statement;
    format!("{} {}", statement.name(), statement.version())
}
