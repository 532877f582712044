//! The executable that the host sends to its agents.

use std::sync::{Arc, OnceLock};

use crate::sha256::Sha256;

/// The static executable that serves as agent, as the runner of virtual machines, and as `NAME-ctl`.
#[derive(Clone)]
pub struct Stub(Arc<(Vec<u8>, OnceLock<String>)>);

impl Stub {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self(Arc::new((bytes, OnceLock::new())))
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0.0
    }

    pub(crate) fn digest(&self) -> &str {
        self.0.1.get_or_init(|| hex::encode(Sha256::digest(self.bytes())))
    }
}
