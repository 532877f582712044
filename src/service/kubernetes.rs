//! Kubernetes: a Deployment with its Service, Secret and volume claim.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::driver::{RenderOnly, SECRETS, Service};
use super::spec::path_text;
use super::{Backend, Rendered, ServiceRenderer, ServiceSpec, hardening, yaml};
use crate::layout::Layout;
use crate::product::{Health, Probe};

pub const DRIVER: RenderOnly<Kubernetes> =
    RenderOnly(Kubernetes, "print the Kubernetes objects with `knarr render`, and apply them with kubectl");

pub struct Kubernetes;

/// A cluster has no accounts, so an app's own account becomes this user and group.
const UNPRIVILEGED: u32 = 10001;

impl ServiceRenderer for Kubernetes {
    fn render(&self, spec: &ServiceSpec, layout: &Layout) -> Result<Rendered> {
        let service = Service { backend: Backend::Kubernetes, spec, layout };
        let (secret, open): (Vec<_>, Vec<_>) = objects(spec, 1)?.into_iter().partition(|it| it["kind"] == "Secret");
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
        if spec.stop.signal != "TERM" {
            rendered.note(format!("Kubernetes stops a pod with its image's signal, not with {}", spec.stop.signal));
        }
        if !spec.after.is_empty() {
            rendered.note("Kubernetes keeps no order between pods: `after` holds only while Knarr installs them");
        }
        Ok(rendered)
    }
}

/// The objects of one service, in the order in which they are applied. They name no namespace.
pub fn objects(spec: &ServiceSpec, replicas: u32) -> Result<Vec<Value>> {
    spec.check()?;
    let name = &spec.name;
    ensure!(
        name.len() < 64
            && name.starts_with(|c: char| c.is_ascii_lowercase())
            && !name.ends_with('-')
            && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-'),
        "Kubernetes cannot name anything {name:?}: use up to 63 small letters, digits and inner `-`, first a letter"
    );
    let selector = json!({"app.kubernetes.io/name": name, "app.kubernetes.io/managed-by": "knarr"});
    let metadata = json!({"name": name, "labels": selector});
    let object = |version: &str, kind: &str, field: &str, body: Value| json!({"apiVersion": version, "kind": kind, "metadata": metadata, field: body});

    let mut objects = Vec::new();
    let mut pod = json!({
        "terminationGracePeriodSeconds": spec.stop.timeout_secs,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "securityContext": pod_security(spec),
        "containers": [container(spec)?],
    });
    if !spec.secret_env.is_empty() {
        objects.push(object("v1", "Secret", "stringData", json!(spec.secret_env)));
    }
    if !spec.writable.is_empty() {
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        objects.push(object("v1", "PersistentVolumeClaim", "spec", claim));
        pod["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}]);
    }
    if !spec.ports.is_empty() {
        let ports = spec.ports.iter().map(|port| json!({"name": format!("tcp-{port}"), "port": port}));
        objects.push(object("v1", "Service", "spec", json!({"selector": selector, "ports": Value::from_iter(ports)})));
    }
    let deployment = json!({
        "replicas": replicas,
        // Two releases must never write to the same data.
        "strategy": {"type": if spec.writable.is_empty() { "RollingUpdate" } else { "Recreate" }},
        "selector": {"matchLabels": selector},
        "template": {"metadata": {"labels": selector}, "spec": pod},
    });
    objects.push(object("apps/v1", "Deployment", "spec", deployment));
    Ok(objects)
}

/// Kubernetes expands `$(NAME)` in commands and variables, and reads `$$` as `$`.
fn literal(text: &str) -> Value {
    text.replace('$', "$$").into()
}

fn is_unprivileged(spec: &ServiceSpec) -> bool {
    spec.user.as_ref().is_some_and(|user| user != "root")
}

fn pod_security(spec: &ServiceSpec) -> Value {
    let mut security = json!({});
    if is_unprivileged(spec) {
        let id = UNPRIVILEGED;
        security = json!({"runAsNonRoot": true, "runAsUser": id, "runAsGroup": id, "fsGroup": id});
        security["fsGroupChangePolicy"] = "OnRootMismatch".into();
    }
    if hardening::applies(spec, "SystemCallFilter") {
        security["seccompProfile"] = json!({"type": "RuntimeDefault"});
    }
    if spec.binds_low_port() {
        security["sysctls"] = json!([{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}]);
    }
    security
}

fn container(spec: &ServiceSpec) -> Result<Value> {
    let mut container = json!({"name": spec.name, "image": spec.image_name(), "imagePullPolicy": "IfNotPresent"});
    let mut list = |field: &str, items: Vec<Value>| {
        if !items.is_empty() {
            container[field] = items.into();
        }
    };
    list("command", spec.argv().take(usize::from(!spec.exec.is_empty())).map(literal).collect());
    list("args", spec.args.iter().map(|word| literal(word)).collect());
    let open = spec.env.iter().map(|(name, value)| json!({"name": name, "value": literal(value)}));
    let secret = |key| json!({"name": key, "valueFrom": {"secretKeyRef": {"name": spec.name, "key": key}}});
    list("env", open.chain(spec.secret_env.keys().map(secret)).collect());
    list("ports", spec.ports.iter().map(|port| json!({"containerPort": port})).collect());
    let mount = |(index, folder): (usize, &std::path::PathBuf)| {
        let part = if *folder == spec.log_dir { "log".to_owned() } else { format!("data-{index}") };
        Ok(json!({"name": "data", "mountPath": path_text(folder)?, "subPath": part}))
    };
    list("volumeMounts", spec.writable.iter().enumerate().map(mount).collect::<Result<_>>()?);
    if !spec.working_dir.as_os_str().is_empty() {
        container["workingDir"] = path_text(&spec.working_dir)?.into();
    }
    if hardening::applies(spec, "NoNewPrivileges") {
        container["securityContext"]["allowPrivilegeEscalation"] = false.into();
    }
    if is_unprivileged(spec) && hardening::applies(spec, "CapabilityBoundingSet") {
        container["securityContext"]["capabilities"] = json!({"drop": ["ALL"]});
    }
    if let Some(health) = &spec.health {
        container["startupProbe"] = probe(health, 1, health.timeout_secs.max(1));
        container["readinessProbe"] = probe(health, 5, 3);
        container["livenessProbe"] = probe(health, 10, 6);
    }
    Ok(container)
}

fn probe(health: &Health, period: u32, failures: u32) -> Value {
    let (kind, action) = match &health.probe {
        Probe::Http { port, path, tls } => {
            ("httpGet", json!({"port": port, "path": path, "scheme": if *tls { "HTTPS" } else { "HTTP" }}))
        }
        Probe::Tcp { port } => ("tcpSocket", json!({"port": port})),
        Probe::Exec { argv } => ("exec", json!({"command": Value::from_iter(argv.iter().map(|word| literal(word)))})),
    };
    json!({kind: action, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures})
}
