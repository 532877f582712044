//! A Deployment with its Service, Secrets and volume claim.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use super::name::is_label;
use crate::escape::kubernetes::literal;
use crate::net::Port;
use crate::product::{Health, Probe};
use crate::service::spec::{ServiceSpec, path_text};

pub const CLAIM: &str = "PersistentVolumeClaim";
/// Every object that a service may have besides its data: the kind, and what follows the service's name. No service
/// has a dot in its name, so these never meet another's.
pub const PARTS: [(&str, &str); 5] =
    [("Deployment", ""), ("Service", ""), ("Secret", ""), ("Secret", FILES), ("Secret", PULL)];
/// The objects that outlive it.
pub const DATA: [(&str, &str); 2] = [(CLAIM, ""), ("Secret", IDENTITY)];
pub const IDENTITY: &str = ".identity";
const FILES: &str = ".files";
const PULL: &str = ".pull";
/// What the API server takes in one Secret.
const LARGEST_SECRET: usize = 1 << 20;

/// A cluster has no accounts, so an app's own account becomes this user and group, unless the site names another.
const UNPRIVILEGED: u32 = 10001;

pub fn labels(name: &str) -> Value {
    json!({"app.kubernetes.io/name": name, "app.kubernetes.io/managed-by": "knarr"})
}

fn object(name: &str, suffix: &str, kind: &str, field: &str, body: Value) -> Value {
    let version = if kind == "Deployment" { "apps/v1" } else { "v1" };
    let metadata = json!({"name": format!("{name}{suffix}"), "labels": labels(name)});
    json!({"apiVersion": version, "kind": kind, "metadata": metadata, field: body})
}

pub fn secret<K: ToString, V: AsRef<[u8]>>(
    name: &str,
    suffix: &str,
    entries: impl IntoIterator<Item = (K, V)>,
) -> Result<Value> {
    let (mut data, mut bytes) = (Map::new(), 0);
    for (key, value) in entries {
        bytes += value.as_ref().len();
        data.insert(key.to_string(), BASE64_STANDARD.encode(value).into());
    }
    ensure!(bytes <= LARGEST_SECRET, "the Secret {name}{suffix} would be larger than 1 MiB, the limit of Kubernetes");
    Ok(object(name, suffix, "Secret", "data", data.into()))
}

/// `login` has the form of Docker's `config.json`.
pub fn pull_secret(name: &str, login: &str) -> Result<Value> {
    let mut secret = secret(name, PULL, [(".dockerconfigjson", login)])?;
    secret["type"] = "kubernetes.io/dockerconfigjson".into();
    Ok(secret)
}

pub fn has_claim(spec: &ServiceSpec) -> bool {
    !spec.writable.is_empty() && spec.pod.storage.is_some()
}

/// The objects of one service, in the order in which they are applied. They name no namespace.
pub fn objects(spec: &ServiceSpec) -> Result<Vec<Value>> {
    spec.check()?;
    let (name, choices) = (&spec.name, &spec.pod);
    ensure!(
        is_label(name) && name.starts_with(|c: char| c.is_ascii_lowercase()),
        "Kubernetes cannot name anything {name:?}: use up to 63 small letters, digits and inner `-`, first a letter"
    );
    let (mut objects, mut volumes) = (Vec::new(), Vec::new());
    let mut pod = json!({
        "terminationGracePeriodSeconds": spec.stop.timeout_secs,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "securityContext": pod_security(spec),
        "containers": [container(spec)?],
    });
    let from_secret = |suffix: &str| json!({"name": suffix[1..], "secret": {"secretName": format!("{name}{suffix}"), "defaultMode": 0o440}});
    if !spec.secret_env.is_empty() {
        objects.push(secret(name, "", &spec.secret_env)?);
    }
    if !choices.files.is_empty() {
        objects.push(secret(name, FILES, choices.files.values().enumerate())?);
        volumes.push(from_secret(FILES));
    }
    volumes.extend(choices.identity_dir.as_ref().map(|_| from_secret(IDENTITY)));
    if let Some(login) = &choices.pull_secret {
        objects.push(pull_secret(name, login)?);
        pod["imagePullSecrets"] = json!([{"name": format!("{name}{PULL}")}]);
    }
    if has_claim(spec) {
        let mut claim =
            json!({"accessModes": [choices.access_mode], "resources": {"requests": {"storage": choices.storage}}});
        if let Some(class) = &choices.storage_class {
            claim["storageClassName"] = json!(class);
        }
        objects.push(object(name, "", CLAIM, "spec", claim));
        volumes.push(json!({"name": "data", "persistentVolumeClaim": {"claimName": name}}));
    } else if !spec.writable.is_empty() {
        volumes.push(json!({"name": "data", "emptyDir": {}}));
    }
    if !volumes.is_empty() {
        pod["volumes"] = volumes.into();
    }
    if !spec.all_ports().is_empty() {
        let named = |port: Port| {
            let name = format!("{}-{}", port.protocol.name(), port.number);
            with_protocol(json!({"name": name, "port": port.number}), port)
        };
        let ports = Value::from_iter(spec.all_ports().into_iter().map(named));
        let service = json!({"type": choices.service_type, "selector": labels(name), "ports": ports});
        objects.push(object(name, "", "Service", "spec", service));
    }
    let strategy = match has_claim(spec) {
        // Two releases must never write to the same data.
        true => json!({"type": "Recreate"}),
        false => json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": "25%"}}),
    };
    let mut deployment = json!({
        "replicas": choices.replicas,
        "strategy": strategy,
        "selector": {"matchLabels": labels(name)},
        "template": {"metadata": {"labels": labels(name)}, "spec": pod},
    });
    if spec.health.is_none() {
        // With no probe, a pod is ready the moment it starts, even one that is about to exit.
        deployment["minReadySeconds"] = 5.into();
    }
    objects.push(object(name, "", "Deployment", "spec", deployment));
    Ok(objects)
}

/// TCP is the default.
fn with_protocol(mut entry: Value, port: Port) -> Value {
    if !port.protocol.is_tcp() {
        entry["protocol"] = "UDP".into();
    }
    entry
}

fn is_unprivileged(spec: &ServiceSpec) -> bool {
    spec.user.as_ref().is_some_and(|user| user != "root")
}

fn pod_security(spec: &ServiceSpec) -> Value {
    let mut security = json!({});
    let id = spec.pod.user.as_ref().map_or(Some(UNPRIVILEGED), |user| user.parse().ok());
    if id.is_some() && (!spec.pod.files.is_empty() || spec.pod.identity_dir.is_some()) {
        // Whichever user the image has, it reads its files through this group.
        security = json!({"fsGroup": id, "fsGroupChangePolicy": "OnRootMismatch"});
    }
    if is_unprivileged(spec) {
        security = json!({"runAsNonRoot": true});
        for field in ["runAsUser", "runAsGroup", "fsGroup"].into_iter().filter(|_| id.is_some()) {
            security[field] = id.into();
        }
        security["fsGroupChangePolicy"] = "OnRootMismatch".into();
    }
    if spec.is_hardened_by("SystemCallFilter") {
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
    list("command", spec.argv().take(usize::from(!spec.exec.is_empty())).map(|word| literal(word).into()).collect());
    list("args", spec.args.iter().map(|word| literal(word).into()).collect());
    let open = spec.env.iter().map(|(name, value)| json!({"name": name, "value": literal(value)}));
    let secret = |key| json!({"name": key, "valueFrom": {"secretKeyRef": {"name": spec.name, "key": key}}});
    list("env", open.chain(spec.secret_env.keys().map(secret)).collect());
    let ports = spec.all_ports().into_iter();
    list("ports", ports.map(|port| with_protocol(json!({"containerPort": port.number}), port)).collect());
    let mount = |(index, folder): (usize, &std::path::PathBuf)| {
        let part = if *folder == spec.log_dir { "log".to_owned() } else { format!("data-{index}") };
        Ok(json!({"name": "data", "mountPath": path_text(folder)?, "subPath": part}))
    };
    let mut mounts: Vec<Value> = spec.writable.iter().enumerate().map(mount).collect::<Result<_>>()?;
    for (path, folder) in spec.volume_folders() {
        let part = format!("volumes/{}", folder.file_name().unwrap_or_default().display());
        mounts.push(json!({"name": "data", "mountPath": path_text(path)?, "subPath": part}));
    }
    // One by one, so that the image's own files in that folder stay.
    for (key, path) in spec.pod.files.keys().enumerate() {
        let path = path_text(path)?;
        mounts.push(json!({"name": FILES[1..], "mountPath": path, "subPath": key.to_string(), "readOnly": true}));
    }
    if let Some(folder) = &spec.pod.identity_dir {
        mounts.push(json!({"name": IDENTITY[1..], "mountPath": path_text(folder)?, "readOnly": true}));
    }
    list("volumeMounts", mounts);
    if !spec.working_dir.as_os_str().is_empty() {
        container["workingDir"] = path_text(&spec.working_dir)?.into();
    }
    if spec.is_hardened_by("NoNewPrivileges") {
        container["securityContext"]["allowPrivilegeEscalation"] = false.into();
    }
    if is_unprivileged(spec) && spec.is_hardened_by("CapabilityBoundingSet") {
        container["securityContext"]["capabilities"] = json!({"drop": ["ALL"]});
    }
    if let Some(mib) = spec.limits.memory_mib {
        container["resources"] = json!({"limits": {"memory": format!("{mib}Mi")}});
    }
    for (key, quantity) in &spec.pod.resources {
        let (resource, side) = key.split_once('_').unwrap_or_default();
        container["resources"][format!("{side}s")][resource] = quantity.as_str().into();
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
            let mut get = json!({"port": port, "path": path, "scheme": if *tls { "HTTPS" } else { "HTTP" }});
            // A kubelet connects to the pod's own address.
            if let Some(name) = health.host.as_ref().filter(|host| host.parse::<std::net::IpAddr>().is_err()) {
                get["httpHeaders"] = json!([{"name": "Host", "value": Port::tcp(*port).at(name)}]);
            }
            ("httpGet", get)
        }
        Probe::Tcp { port } => ("tcpSocket", json!({"port": port})),
        Probe::Exec { argv } => ("exec", json!({"command": Value::from_iter(argv.iter().map(|word| literal(word)))})),
    };
    json!({kind: action, "periodSeconds": period, "timeoutSeconds": health.try_secs(), "failureThreshold": failures})
}
