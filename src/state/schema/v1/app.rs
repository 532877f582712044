//! An installed app and its service.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::cluster::ClusterPlan;
use super::compose::{ComposeSettings, ComposeSpec};

/// A JSON string where the bytes are UTF-8, and else a list of numbers.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Bytes {
    Text(String),
    Binary(Vec<u8>),
}

#[derive(Serialize, Deserialize)]
pub struct AppPlan {
    pub service: Service,
    pub manager: Manager,
    pub release: String,
    #[serde(default)]
    pub part: String,
    pub files: BTreeMap<String, ConfigFile>,
    pub hooks: Hooks,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub configure: Option<ConfigureHook>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owns: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub transient: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reload: Option<Reload>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compose: Option<Box<ComposePlan>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Box<ClusterPlan>>,
}

#[derive(Serialize, Deserialize)]
pub struct ComposePlan {
    pub spec: ComposeSpec,
    pub values: BTreeMap<String, String>,
    pub templates: BTreeMap<String, Bytes>,
    pub settings: ComposeSettings,
    /// Only in a journal.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub spared: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Reload {
    Signal(String),
    Command(Vec<String>),
}

#[derive(Serialize, Deserialize)]
pub struct ConfigureHook {
    pub argv: Vec<String>,
    pub values: BTreeMap<String, Bytes>,
}

#[derive(Serialize, Deserialize)]
pub struct ConfigFile {
    pub content: Bytes,
    pub secret: bool,
    /// Only in a journal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    #[serde(rename = "systemd")]
    SystemdSystem,
    #[serde(rename = "systemd-user")]
    SystemdUser,
    OpenRc,
    Runit,
    #[serde(rename = "s6-rc")]
    S6Rc,
    Dinit,
    SysV,
    Oci,
    Quadlet,
    #[serde(rename = "windows")]
    WindowsService,
    Kubernetes,
    Detached,
}

/// A list of these is also `services/enabled.json` in a container, which the stub that made the container reads.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Service {
    pub name: String,
    pub description: String,
    pub exec: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub secret_env: BTreeMap<String, String>,
    pub user: Option<String>,
    pub working_dir: PathBuf,
    pub writable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub log_dir: PathBuf,
    pub ports: Vec<u16>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub udp_ports: Vec<u16>,
    pub after: Vec<String>,
    pub stop: Stop,
    pub health: Option<Health>,
    #[serde(skip_serializing_if = "ResourceLimits::is_unset")]
    pub limits: ResourceLimits,
    pub relax: Vec<String>,
    pub image: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub volumes: BTreeMap<PathBuf, Option<PathBuf>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<PathBuf>,
    #[serde(skip_serializing_if = "Pod::is_default")]
    pub pod: Pod,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub replicas: u32,
    pub storage: Option<String>,
    pub storage_class: Option<String>,
    pub access_mode: String,
    pub service_type: String,
    pub rollout_timeout_secs: Option<u32>,
    pub files: BTreeMap<PathBuf, Bytes>,
    pub identity_dir: Option<PathBuf>,
    pub pull_secret: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

impl Pod {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

impl Default for Pod {
    fn default() -> Self {
        Self {
            replicas: 1,
            storage: Some("1Gi".to_owned()),
            storage_class: None,
            access_mode: "ReadWriteOnce".to_owned(),
            service_type: "ClusterIP".to_owned(),
            rollout_timeout_secs: None,
            files: BTreeMap::new(),
            identity_dir: None,
            pull_secret: None,
            resources: BTreeMap::new(),
            user: None,
        }
    }
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResourceLimits {
    pub open_files: Option<u32>,
    pub memory_mib: Option<u32>,
}

impl ResourceLimits {
    pub(super) fn is_unset(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Health {
    pub probe: Probe,
    pub timeout_secs: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port_template: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Probe {
    Http { port: u16, path: String, tls: bool },
    Tcp { port: u16 },
    Exec { argv: Vec<String> },
}

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hooks {
    /// Only in `product.json`, since release 1 refuses a state that has it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unpack: Vec<String>,
    /// Likewise.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub check: Vec<String>,
    pub init: Vec<String>,
    pub migrate: Vec<String>,
    /// Only in `product.json`. A state has it as a [`ConfigureHook`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub configure: Vec<String>,
    pub timeout_secs: u32,
}

impl Default for Hooks {
    fn default() -> Self {
        Self {
            unpack: Vec::new(),
            check: Vec::new(),
            init: Vec::new(),
            migrate: Vec::new(),
            configure: Vec::new(),
            timeout_secs: 3600,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stop {
    pub signal: String,
    pub timeout_secs: u32,
}

impl Default for Stop {
    fn default() -> Self {
        Self { signal: "TERM".to_owned(), timeout_secs: 30 }
    }
}
