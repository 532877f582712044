//! Images from registries: pinned by the lock file, and kept in a cache.

mod cache;
mod client;
mod connection;
mod lock;
mod puller;

pub use puller::{Fetch, Pulled, Puller};
