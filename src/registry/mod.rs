//! Pushing to a container registry, by the OCI distribution API.

mod address;
pub(crate) mod challenge;
mod client;
#[allow(missing_docs)]
mod reference;
#[allow(missing_docs)]
pub(crate) mod response;
mod settings;
mod upload;

pub use address::{Address, repository};
pub(crate) use client::Repository;
pub use reference::Reference;
pub use settings::Settings;
