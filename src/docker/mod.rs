//! Docker's two interfaces: the API of an engine, which podman has too, and Compose.

#[allow(missing_docs)]
pub(crate) mod draft;
mod engine;
#[allow(missing_docs)]
pub(crate) mod model;
#[allow(missing_docs)]
pub(crate) mod program;
mod socket;

pub use engine::{DOCKER_SOCKET, Engine, PODMAN_SOCKET};
