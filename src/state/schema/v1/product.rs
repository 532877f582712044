//! `product.json` in an installer.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::app::{Health, Hooks, Reload, ResourceLimits, Stop};
use super::cluster::ClusterSpec;
use super::compose::ComposeSpec;
use super::machine::MachineSpec;

/// Every key that release 1 knows, by the path of its object. `*` stands for any name. This list never changes.
const RELEASE_1_KEYS: &[(&str, &str)] = &[
    ("", "name version machines apps images modules values requires keys"),
    ("/machines/*", "Kvm Redfish Oci Terraform"),
    ("/machines/*/Kvm", "format firmware kernel initrd cmdline settings"),
    ("/machines/*/Redfish", "iso_sha256 settings"),
    ("/machines/*/Oci", "image settings"),
    ("/machines/*/Terraform", "variables built_in ssh settings"),
    ("/apps/*", "name exec image user args env ports health files hooks after stop relax"),
    ("/apps/*/health", "probe timeout_secs"),
    ("/apps/*/health/probe", "Http Tcp Exec"),
    ("/apps/*/health/probe/Http", "port path tls"),
    ("/apps/*/health/probe/Tcp", "port"),
    ("/apps/*/health/probe/Exec", "argv"),
    ("/apps/*/files/*", "Template Value"),
    ("/apps/*/hooks", "init migrate timeout_secs"),
    ("/apps/*/stop", "signal timeout_secs"),
    ("/images/*", "digest index"),
    ("/modules/*", "runtime on read write secrets run limits"),
    ("/modules/*/limits", "fuel memory_mib timeout_secs"),
    ("/values/*", "help default secret generate file"),
    ("/requires", "os memory_mib disk_mib commands"),
    ("/keys", "introduce retire"),
];

/// Whether release 1 can read a serialised [`Product`], and would ignore nothing of it.
pub fn fits_release_1(product: &Value) -> bool {
    fn fits(value: &Value, path: &str) -> bool {
        // An object that is not listed is a map of names.
        let known = RELEASE_1_KEYS.iter().find(|(at, _)| *at == path).map(|(_, keys)| keys);
        value.as_object().into_iter().flatten().all(|(key, inner)| match known {
            Some(keys) => keys.split(' ').any(|known| known == key) && fits(inner, &format!("{path}/{key}")),
            None => fits(inner, &format!("{path}/*")),
        })
    }
    fits(product, "") && product["version"].as_str().is_some_and(super::version::is_semantic)
}

#[derive(Serialize, Deserialize)]
pub struct Product {
    pub name: String,
    pub version: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upgrades_from: Option<String>,
    #[serde(default)]
    pub machines: BTreeMap<String, MachineSpec>,
    #[serde(default)]
    pub apps: BTreeMap<String, AppSpec>,
    #[serde(default)]
    pub images: BTreeMap<String, ImageSpec>,
    #[serde(default)]
    pub modules: BTreeMap<String, ModuleSpec>,
    #[serde(default)]
    pub values: BTreeMap<String, ValueSpec>,
    #[serde(default)]
    pub requires: Requirements,
    #[serde(default)]
    pub keys: KeyChanges,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uses_filters: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AppSpec {
    pub name: String,
    pub exec: String,
    pub image: Option<String>,
    pub user: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub ports: Vec<u16>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub port_templates: Vec<String>,
    pub health: Option<Health>,
    pub files: BTreeMap<String, FileSource>,
    pub hooks: Hooks,
    pub after: Vec<String>,
    pub stop: Stop,
    #[serde(skip_serializing_if = "ResourceLimits::is_unset")]
    pub limits: ResourceLimits,
    pub relax: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owns: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub transient: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writes: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reload: Option<Reload>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reaches: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compose: Option<Box<ComposeSpec>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Box<ClusterSpec>>,
}

#[derive(Serialize, Deserialize)]
pub enum FileSource {
    Template(String),
    Value(String),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageSpec {
    pub digest: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pulled: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ModuleSpec {
    pub runtime: ModuleRuntime,
    pub on: Placement,
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub secrets: Vec<String>,
    pub run: Vec<String>,
    pub limits: Limits,
}

#[derive(Default, Serialize, Deserialize)]
pub enum ModuleRuntime {
    #[default]
    Wasm,
    Native,
}

#[derive(Default, Serialize, Deserialize)]
pub enum Placement {
    #[default]
    Machine,
    Host,
}

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub fuel: u64,
    pub memory_mib: u32,
    pub timeout_secs: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { fuel: 2_000_000_000, memory_mib: 256, timeout_secs: 300 }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ValueSpec {
    pub help: String,
    pub default: Option<String>,
    pub secret: bool,
    pub generate: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length: Option<u32>,
    pub file: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub constraint: Option<Constraint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate: Option<CertificateSpec>,
}

#[derive(Serialize, Deserialize)]
pub struct CertificateSpec {
    pub names: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Constraint {
    Port,
    Number { min: Option<i64>, max: Option<i64> },
    Choice { of: Vec<String> },
    Pattern(String),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Requirements {
    pub os: Vec<String>,
    pub memory_mib: u64,
    pub disk_mib: u64,
    pub commands: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sysctls: BTreeMap<String, u64>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct KeyChanges {
    pub introduce: Vec<String>,
    pub retire: Vec<String>,
}
