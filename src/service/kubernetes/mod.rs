//! Kubernetes, through its API.

mod api;
mod hook;
mod kubeconfig;
mod objects;
mod pod;
mod rollout;
mod store;
mod workload;

use std::sync::{Arc, OnceLock};

use anyhow::Result;

use super::driver::{Driver, Service};
use super::{Rendered, Status, logs};
use crate::layout::Layout;

pub use api::Cluster;
pub use kubeconfig::Access;
pub use pod::Pod;
pub use rollout::Rollout;
pub use store::Stored;

/// With no cluster given, it uses the one that kubectl would.
#[derive(Default)]
pub struct Kubernetes(OnceLock<Arc<Cluster>>);

impl Kubernetes {
    pub fn of(cluster: Arc<Cluster>) -> Self {
        Self(cluster.into())
    }

    fn cluster(&self) -> Result<&Cluster> {
        if let Some(cluster) = self.0.get() {
            return Ok(cluster);
        }
        let cluster = Arc::new(Cluster::new(&Access::default())?);
        Ok(self.0.get_or_init(|| cluster))
    }
}

/// Whether `name` is a DNS label, as most names in a cluster must be.
fn is_label(name: &str) -> bool {
    (1..64).contains(&name.len())
        && name.trim_matches('-') == name
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

/// A Deployment needs no enabling: its pods return for as long as it has replicas.
impl Driver for Kubernetes {
    fn problems(&self, _: &Layout) -> Vec<String> {
        match self.cluster().and_then(|cluster| Ok((&cluster.access, cluster.missing_rights()?))) {
            Ok((_, missing)) if missing.is_empty() => Vec::new(),
            Ok((Access { context, namespace, .. }, missing)) => vec![format!(
                "in namespace {namespace}, the context `{context}` may not {}: have that granted",
                missing.join(", ")
            )],
            Err(error) => vec![format!("{error:#}")],
        }
    }

    fn taken(&self, name: &str, _: &Layout) -> Option<String> {
        self.cluster().ok()?.in_the_way(name, false, true).ok()?.into_iter().next()
    }

    fn install(&self, service: Service, _: &Rendered) -> Result<()> {
        let live = self.cluster()?.get("Deployment", service.name())?;
        self.cluster()?.deploy(service.spec, live.and_then(|live| live["spec"]["replicas"].as_u64()).unwrap_or(0))
    }

    fn is_written(&self, service: Service, _: &Rendered) -> bool {
        matches!(self.cluster().and_then(|cluster| cluster.drift(service.spec)), Ok(None))
    }

    fn is_enabled(&self, _: Service) -> bool {
        true
    }

    fn enable(&self, _: Service) -> Result<()> {
        Ok(())
    }

    fn disable(&self, _: Service) -> Result<()> {
        Ok(())
    }

    fn start(&self, service: Service) -> Result<()> {
        self.cluster()?.deploy(service.spec, service.spec.pod.replicas.into())
    }

    fn stop(&self, service: Service) -> Result<()> {
        self.cluster()?.halt(service.spec)
    }

    fn status(&self, service: Service) -> Result<Status> {
        Ok(match self.cluster()?.rollout(service.name())? {
            Rollout::Complete | Rollout::Waiting(_) => Status::Running { pid: None },
            Rollout::Failed(why) => Status::Failed(why),
            Rollout::Stopped => Status::Stopped,
        })
    }

    fn logs(&self, service: Service, lines: usize) -> Result<String> {
        self.cluster()?.logs(service.spec, lines)
    }

    fn follow(&self, service: Service, each: logs::Sink) -> Result<()> {
        self.cluster()?.follow(service.spec, each)
    }

    fn delete(&self, service: Service) -> Result<()> {
        self.cluster()?.delete_service(service.spec)
    }
}
