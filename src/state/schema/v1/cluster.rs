//! An app that is a chart or a set of manifests. Release 1 knows none of this.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct ClusterSpec {
    pub chart: Option<String>,
    pub variables: BTreeSet<String>,
    pub typed: BTreeSet<String>,
    pub images: BTreeMap<String, String>,
    pub kinds: BTreeSet<String>,
    pub namespaces: BTreeSet<String>,
    pub exposure: Vec<String>,
    pub timeout_secs: u32,
}

#[derive(Serialize, Deserialize)]
pub struct ClusterPlan {
    pub spec: ClusterSpec,
    pub values: BTreeMap<String, String>,
    pub places: BTreeMap<String, String>,
    pub site_override: Option<String>,
    pub release: Option<String>,
}

/// The Secret `APP.objects`.
#[derive(Serialize, Deserialize)]
pub struct Ledger {
    pub product: String,
    pub release: Option<String>,
    pub has_release: bool,
    pub made: Vec<ObjectId>,
    pub adopted: Vec<ObjectId>,
    pub by_hand: Option<u64>,
    pub revisions: Vec<Revision>,
}

#[derive(Serialize, Deserialize)]
pub struct Revision {
    pub fingerprint: String,
    pub number: u64,
    pub objects: Vec<serde_json::Value>,
}

#[derive(Serialize, Deserialize)]
pub struct ObjectId {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}
