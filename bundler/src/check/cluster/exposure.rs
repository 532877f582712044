//! What a security officer must know of an object.

use knarr::internal::cluster::{ObjectId, template};
use knarr::internal::docker::{items, text};
use serde_json::Value;

/// The kinds of Kubernetes itself that have no namespace.
const CLUSTER_WIDE: [&str; 14] = [
    "APIService",
    "CSIDriver",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "PersistentVolume",
    "PriorityClass",
    "RuntimeClass",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingWebhookConfiguration",
];

/// Each way in which it reaches beyond the product's namespace or beyond its containers, as a sentence.
pub fn of(id: &ObjectId, object: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    if CLUSTER_WIDE.contains(&id.built_in_kind()) {
        lines.push(format!("{id} belongs to the whole cluster"));
    } else if !id.namespace.is_empty() {
        lines.push(format!("{id} lies there, whichever namespace the site chooses"));
    }
    let Some(pod) = template::of(object) else { return lines };
    let shared =
        ["hostNetwork", "hostPID", "hostIPC"].into_iter().filter(|field| pod["spec"][field] == true).map(str::to_owned);
    let paths = items(&pod["spec"]["volumes"]).iter().filter_map(|volume| volume["hostPath"]["path"].as_str());
    let mut privileges = Vec::from_iter(shared.chain(paths.map(|path| format!("hostPath {path}"))));
    for security in template::containers(pod).map(|container| &container["securityContext"]) {
        privileges.extend((security["privileged"] == true).then(|| "privileged".to_owned()));
        privileges
            .extend(items(&security["capabilities"]["add"]).iter().map(|name| format!("capability {}", text(name))));
    }
    lines.extend((!privileges.is_empty()).then(|| format!("{id} has privileges: {}", privileges.join(", "))));
    lines
}
