//! Pushing to a container registry, by the OCI distribution API.

mod address;
mod challenge;
mod client;
mod response;
mod settings;
mod upload;

pub use address::{Address, repository};
pub(crate) use client::Repository;
pub use settings::Settings;
