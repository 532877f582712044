//! Checks what arrived.

use std::sync::Arc;

use anyhow::Result;

use super::patch::Patch;
use super::title::title;
use crate::archive::{Archive, Source};
use crate::event::Events;

/// Proves an installer or a patch against its own seal, whoever signed it. Gives the release that it is or leads to.
pub fn verify(source: Arc<dyn Source>, events: &Events) -> Result<Arc<Archive>> {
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
