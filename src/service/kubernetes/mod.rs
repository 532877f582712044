//! Kubernetes, through its API.

mod api;
mod driver;
mod hook;
mod kubeconfig;
mod name;
mod objects;
mod rollout;
mod store;
mod workload;
mod yaml;

pub use super::pod::Pod;
pub use api::Cluster;
pub use driver::Kubernetes;
pub use kubeconfig::Access;
pub use rollout::Rollout;
pub use store::Stored;
