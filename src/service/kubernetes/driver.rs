//! Kubernetes as a service manager.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use serde_json::Value;

use super::api::Cluster;
use super::kubeconfig::Access;
use super::objects::{has_claim, objects};
use super::rollout::Rollout;
use super::yaml;
use crate::layout::Layout;
use crate::log::Excerpt;
use crate::service::backend::Backend;
use crate::service::driver::Driver;
use crate::service::instance::{SECRETS, Service};
use crate::service::logs;
use crate::service::rendered::{Rendered, ServiceRenderer};
use crate::service::spec::{ServiceSpec, path_text};
use crate::service::status::Status;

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

impl ServiceRenderer for Kubernetes {
    fn render(&self, spec: &ServiceSpec, layout: &Layout) -> Result<Rendered> {
        let service = Service { backend: Backend::Kubernetes, spec, layout };
        let (secret, open): (Vec<_>, Vec<_>) = objects(spec)?.into_iter().partition(|it| it["kind"] == "Secret");
        let text = |objects: Vec<Value>| objects.iter().map(yaml::document).collect::<Vec<_>>().join("---\n");
        let mut rendered = Rendered::default();
        rendered.file(service.own("objects.yaml"), 0o644, text(open));
        if !secret.is_empty() {
            rendered.secret_file(service.own(SECRETS), text(secret));
        }
        for file in rendered.files.clone().iter().rev() {
            rendered.verb(["kubectl", "apply", "--server-side", "--field-manager=knarr", "-f", path_text(&file.path)?]);
        }
        rendered.verb(["kubectl", "rollout", "status", &format!("deployment/{}", spec.name)]);
        rendered.notes.extend(spec.lacks_image());
        rendered.notes.extend(crate::service::limits::unsupported(Backend::Kubernetes, spec));
        if spec.stop.signal != "TERM" {
            rendered.note(format!("Kubernetes stops a pod with its image's signal, not with {}", spec.stop.signal));
        }
        if !spec.after.is_empty() {
            rendered.note("Kubernetes keeps no order between pods: `after` holds only while Knarr installs them");
        }
        if spec.pod.replicas > 1 && has_claim(spec) {
            rendered.note(format!(
                "the {} replicas of {1} share one {2} volume; if {1} keeps no data, give --set kubernetes.{1}.storage=none",
                spec.pod.replicas, spec.name, spec.pod.access_mode
            ));
        }
        Ok(rendered)
    }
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

    fn logs(&self, service: Service, lines: usize) -> Result<Excerpt> {
        self.cluster()?.logs(service.spec, lines)
    }

    fn follow(&self, service: Service, each: logs::Sink) -> Result<()> {
        self.cluster()?.follow(service.spec, each)
    }

    fn delete(&self, service: Service) -> Result<()> {
        self.cluster()?.delete_service(service.spec)
    }
}
