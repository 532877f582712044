//! SHA-256, of one stream or of many messages at once.

mod batch;
mod stream;

pub(crate) use batch::digests;
pub use stream::{Hashing, Sha256};
