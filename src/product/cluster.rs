//! An app that is a Helm chart, or a set of Kubernetes manifests.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// In the app's part: the chart's folder, with its dependencies.
pub const CHART: &str = "chart";
/// In the app's part: the vendor's values files, one YAML document each. They may hold `${{ name }}`.
pub const VALUES: &str = "values.yaml";
/// In the app's part: what Knarr applies itself, which is the manifests or a chart's `crds`. It may hold `${{ name }}`.
pub const OBJECTS: &str = "objects.yaml";

/// What `Helm(...)` or `Manifests(...)` in a manifest becomes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterSpec {
    /// The name and the version of its chart, if it is one.
    pub chart: Option<String>,
    /// The values and vars that it uses.
    pub variables: BTreeSet<String>,
    /// Those of them that are numbers, or `true` and `false`, wherever they stand alone and without quotes.
    pub typed: BTreeSet<String>,
    /// Its images among the product's, by the whole reference that it has for each.
    pub images: BTreeMap<String, String>,
    /// The kinds that it defines, as `KIND.GROUP`.
    pub kinds: BTreeSet<String>,
    /// The namespaces that it makes.
    pub namespaces: BTreeSet<String>,
    /// All by which it reaches beyond its namespace and its containers with the vendor's values, as sentences.
    pub exposure: Vec<String>,
    /// How long each hook may take, and how long its workloads have to become ready.
    pub timeout_secs: u32,
}

impl ClusterSpec {
    /// What it is, for people.
    pub fn describe(&self) -> String {
        self.chart.as_ref().map_or("Kubernetes manifests".to_owned(), |chart| format!("the Helm chart {chart}"))
    }
}
