//! How a node gets at a release's parts.

use anyhow::Result;

use super::payload::Payload;

/// On the host they are at hand. A machine reads them over its link.
pub(crate) trait Parts: Sync {
    fn payload(&self) -> Result<Payload>;

    /// Tells the operator that so many more bytes are done.
    fn progress(&self, bytes: u64);
}
