//! The objects that outlive their app. They get the annotation that keeps Helm from deleting them, and Knarr heeds it too.

use serde_json::{Value, json};

use crate::service::kubernetes::{CLAIM, ObjectId, template};

const POLICY: &str = "helm.sh/resource-policy";
/// Deleting one of these would delete all that is of it or in it, whoever has made that.
const SHARED: [&str; 2] = ["CustomResourceDefinition", "Namespace"];

pub fn is_shared(id: &ObjectId) -> bool {
    SHARED.contains(&id.built_in_kind())
}

pub fn is_marked(object: &Value) -> bool {
    object["metadata"]["annotations"][POLICY] == "keep"
}

pub fn mark() -> Value {
    json!({"metadata": {"annotations": {POLICY: "keep"}}})
}

pub fn has_claims(objects: &[Value]) -> bool {
    objects.iter().any(|object| object["kind"] == CLAIM || template::claims(object).next().is_some())
}

/// Marks an object if it is to outlive its app. Data may depend on any Secret of an app that `has_claims`.
pub fn protect(object: &mut Value, has_claims: bool) {
    if !object["metadata"].is_object() {
        return;
    }
    let id = ObjectId::of(object, "");
    let kind = id.built_in_kind();
    if is_shared(&id) || [CLAIM, "PersistentVolume"].contains(&kind) || (kind == "Secret" && has_claims) {
        object["metadata"]["annotations"][POLICY] = "keep".into();
    }
    if let Some(policy) =
        object.pointer_mut("/spec/persistentVolumeClaimRetentionPolicy").filter(|_| kind == "StatefulSet")
    {
        *policy = json!({"whenDeleted": "Retain", "whenScaled": "Retain"});
    }
}
