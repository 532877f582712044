//! A product's `state.json`, and the two documents that take its place when the product is in a cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::app::{AppPlan, Bytes, Manager};
use super::machine::{Accel, Machine, MachineSpec};
use super::product::{AppSpec, KeyChanges, ModuleSpec};

/// A machine's name, or null for the host.
pub type Node = Option<String>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub generation: u64,
    pub current: Option<Release>,
    pub previous: Option<Release>,
    pub pending: Option<Release>,
    pub removed: Option<Release>,
    #[serde(flatten, with = "super::machines")]
    pub machines: BTreeMap<String, Machine>,
    pub disks: BTreeSet<String>,
    pub apps: Vec<App>,
    pub data: Vec<Data>,
    pub packages: Vec<Packages>,
    pub modules: Vec<AppliedModule>,
    pub key_changes: Option<KeyChanges>,
}

#[derive(Serialize, Deserialize)]
pub struct Release {
    #[serde(with = "super::version")]
    pub version: String,
    pub payload: String,
    pub installer: Option<String>,
    pub signers: Vec<String>,
    pub answers: Answers,
    pub accel: Accel,
    pub manager: Manager,
    pub intent: Intent,
    pub since: u64,
    pub migrated: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Answers {
    pub given: BTreeMap<String, Bytes>,
    pub secret: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    Install,
    Configure,
    Rollback { restore_data: bool, keeps_newer_data: bool },
}

#[derive(Serialize, Deserialize)]
pub struct App {
    pub place: Node,
    pub plan: AppPlan,
}

#[derive(Serialize, Deserialize)]
pub struct Data {
    pub place: Node,
    pub app: String,
    #[serde(with = "super::version")]
    pub version: String,
    pub payload: String,
    pub snapshot: Option<u64>,
    pub accounts: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Volume::is_default")]
    pub volume: Volume,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Volume {
    pub marked: bool,
    pub mounts: Vec<PathBuf>,
    pub owns: Vec<String>,
    pub adopted: bool,
    pub blank: bool,
}

impl Volume {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Packages {
    pub place: Node,
    pub part: String,
    pub digest: String,
}

#[derive(Serialize, Deserialize)]
pub struct AppliedModule {
    pub place: Node,
    pub code: String,
    pub spec: ModuleSpec,
    pub call: ModuleRequest,
    pub first: u64,
    pub last: u64,
}

#[derive(Serialize, Deserialize)]
pub struct ModuleRequest {
    pub kind: String,
    pub action: ModuleAction,
    pub step: Value,
    pub vars: BTreeMap<String, String>,
    pub data: Value,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ModuleAction {
    Plan,
    Apply,
    Undo,
}

/// The document in a product's Secret.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterState {
    /// The workstation that wrote it, for people.
    pub writer: String,
    pub state: State,
}

/// `cluster.json` on a workstation.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterLink {
    pub access: ClusterAccess,
    pub written: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterAccess {
    pub kubeconfig: String,
    pub context: String,
    pub namespace: String,
}

/// This and [`DeclaredApp`] are hashed into the `payload` of a release that was never packed.
#[derive(Serialize)]
pub struct DeclaredMachine {
    pub spec: MachineSpec,
    pub settings: BTreeMap<String, String>,
    pub seed: Option<String>,
}

#[derive(Serialize)]
pub struct DeclaredApp {
    pub place: Node,
    pub spec: AppSpec,
    pub manager: Option<Manager>,
}
