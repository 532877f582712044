//! An app that is a Compose project. Release 1 knows none of this.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct ComposeSpec {
    pub project: String,
    pub files: Vec<String>,
    pub profiles: Vec<String>,
    pub variables: BTreeSet<String>,
    pub services: BTreeMap<String, ComposeService>,
    pub external_volumes: Vec<String>,
    pub external_networks: Vec<String>,
    pub carries_program: bool,
    pub carries_engine: bool,
    pub api_version: u32,
    pub image_bytes: u64,
    pub timeout_secs: u32,
}

#[derive(Serialize, Deserialize)]
pub struct ComposeService {
    pub reference: Option<String>,
    pub image: String,
    pub image_id: String,
    pub digest: String,
    pub variables: BTreeSet<String>,
    pub env: BTreeMap<String, String>,
    pub value_of: BTreeMap<String, String>,
    pub mounts: BTreeMap<String, bool>,
    pub writes: Option<Vec<String>>,
    pub tied_to: Vec<String>,
    pub is_one_shot: bool,
    pub host_paths: BTreeMap<String, bool>,
    pub privileges: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct ComposeSettings {
    pub site_override: Option<String>,
    pub engine: Option<PathBuf>,
    pub project: Option<String>,
}
