//! Container images. Whatever form one comes in, an installer carries an OCI layout with exactly one manifest.

mod bundle;
pub mod engine;
mod layout;
mod plain;
pub mod pulled;
mod read;

pub use bundle::build;
pub use knarr::internal::registry::Reference;
pub use layout::{Image, blob_path, copy_checked};
pub use plain::unpacked;
pub use read::load;
