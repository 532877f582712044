//! The executable that the host sends to its agents.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use memmap2::Mmap;

use crate::sha256::Sha256;

/// The static executable that serves as agent, as the runner of virtual machines, and as `NAME-ctl`.
#[derive(Clone)]
pub struct Stub(Arc<(Content, OnceLock<String>)>);

enum Content {
    Read(Vec<u8>),
    Mapped(Mmap),
}

impl Stub {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self(Arc::new((Content::Read(bytes), OnceLock::new())))
    }

    /// The stub that this process runs from. Most commands never look at it, and then it costs no memory.
    pub fn running(path: &Path) -> Result<Self> {
        // SAFETY: the kernel lets nobody write to a file that is being run.
        let map = unsafe { Mmap::map(fs_err::File::open(path)?.file()) }?;
        Ok(Self(Arc::new((Content::Mapped(map), OnceLock::new()))))
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        match &self.0.0 {
            Content::Read(bytes) => bytes,
            Content::Mapped(map) => map,
        }
    }

    pub(crate) fn digest(&self) -> &str {
        self.0.1.get_or_init(|| hex::encode(Sha256::digest(self.bytes())))
    }
}
