//! A podman container as a machine. The container is its system, and a folder of the host is its data volume.

mod container;
mod definition;
mod preflight;
mod provider;

pub(crate) use definition::Oci;
