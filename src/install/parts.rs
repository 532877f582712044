//! How a node gets at a release's parts, and at a backup.

use std::io::Write;

use anyhow::{Result, bail};

use super::payload::Payload;

/// On the host they are at hand. A machine reads them over its link.
pub(crate) trait Parts: Sync {
    fn payload(&self) -> Result<Payload>;

    /// Tells the operator that so many more bytes are done.
    fn progress(&self, bytes: u64);

    /// Has the host's [`Stream`] answer.
    fn exchange(&self, bytes: &[u8]) -> Result<Vec<u8>>;
}

/// The host's end of a request that sends or receives more than fits into memory.
pub(crate) enum Stream<'a> {
    None,
    /// It takes what the node sends, and answers with one byte.
    From(&'a mut (dyn Write + Send)),
    /// It answers with the next piece, which is empty at the end.
    To(&'a mut (dyn Iterator<Item = Result<Vec<u8>>> + Send)),
}

impl Stream<'_> {
    pub fn exchange(&mut self, bytes: &[u8]) -> Result<Vec<u8>> {
        match self {
            Self::None => bail!("the request has no stream"),
            Self::From(out) => Ok(out.write_all(bytes).map(|()| vec![1])?),
            Self::To(pieces) => pieces.next().unwrap_or(Ok(Vec::new())),
        }
    }
}
