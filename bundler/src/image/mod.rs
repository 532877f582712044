//! Container images. Whatever form one comes in, an installer carries an OCI layout with exactly one manifest.

mod bundle;
pub mod engine;
mod layout;
mod plain;
pub mod pulled;
mod read;
mod reference;

pub use bundle::build;
pub use layout::{Image, blob_path, copy_checked};
pub use read::load;
pub use reference::Reference;
