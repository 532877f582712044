//! An app that is a Compose project.
//!
//! A plan and a probe cannot run Compose, so the build records here all that they ask about the project.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

/// In the app's data: the folder that the project's relative paths start from.
pub const PROJECT_FOLDER: &str = "project";
/// In the app's release, which is otherwise a copy of the project's files: Knarr's own.
pub const OWN_FOLDER: &str = ".knarr";
/// In the app's release: Compose, if it is carried.
pub const PROGRAM: &str = ".knarr/docker-compose";
/// In the app's release: the project's variables that no value answers.
pub const VARIABLES: &str = ".knarr/variables";
/// In the app's release: the ids of its images, one a line.
pub const IMAGE_IDS: &str = ".knarr/images";

/// What `Compose(...)` in a manifest becomes, besides the fields that every app has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ComposeSpec {
    pub project: String,
    /// The Compose files, by their paths in the release.
    pub files: Vec<String>,
    pub profiles: Vec<String>,
    /// The values that answer the project's variables.
    pub variables: BTreeSet<String>,
    pub services: BTreeMap<String, ComposeService>,
    pub external_volumes: Vec<String>,
    pub external_networks: Vec<String>,
    pub carries_program: bool,
    /// Whether its packages hold a container engine.
    pub carries_engine: bool,
    /// The engine must have version 1.N of Docker's API.
    pub api_version: u32,
    /// The size of its images' layers, each counted once.
    pub image_bytes: u64,
    /// How long its services have to become healthy.
    pub timeout_secs: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ComposeService {
    /// Its image as the project names it. A service that is only built has none.
    pub reference: Option<String>,
    /// Its image among the product's.
    pub image: String,
    /// The digest of that image's configuration, in hexadecimal.
    pub image_id: String,
    /// Of its definition and of the carried files that it mounts.
    pub digest: String,
    /// The values that its definition depends on.
    pub variables: BTreeSet<String>,
    /// Laid over its environment. The strings may hold `${{ name }}`.
    pub env: BTreeMap<String, String>,
    /// The variables of its environment that hold just one value, each with that value's name.
    pub value_of: BTreeMap<String, String>,
    /// What it mounts of the app's data folder, each with whether it can write there.
    pub mounts: BTreeMap<String, bool>,
    /// The other services whose data a new release of it may change. `None` stands for all of them.
    pub writes: Option<Vec<String>>,
    /// The services that it cannot keep running without, such as one whose network it shares.
    pub tied_to: Vec<String>,
    /// Whether other services wait for it to end, as they do for a migration.
    pub is_one_shot: bool,
    /// What it mounts of its host, each with whether it can write there.
    pub host_paths: BTreeMap<String, bool>,
    /// Its settings that reach beyond a container, in Compose's words.
    pub privileges: Vec<String>,
}

impl ComposeSpec {
    /// The files and folders of the host that its services can write.
    pub(crate) fn written_host_paths(&self) -> BTreeSet<&String> {
        let all = self.services.values().flat_map(|service| &service.host_paths);
        all.filter(|(path, writable)| **writable && !is_engine_socket(path)).map(|(path, _)| path).collect()
    }

    /// All by which the project reaches beyond its own containers and data, as sentences.
    pub fn exposure(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (name, service) in &self.services {
            if !service.privileges.is_empty() {
                lines.push(format!("service {name} has privileges: {}", service.privileges.join(", ")));
            }
            lines.extend(service.host_paths.iter().map(|(path, writable)| match writable {
                _ if is_engine_socket(path) => {
                    format!("service {name} mounts the engine's socket {path}, which makes it root on its host")
                }
                true => format!("service {name} can write the host path {path}, which is in no snapshot"),
                false => format!("service {name} can read the host path {path}"),
            }));
        }
        let volume = |name| format!("the external volume {name} is used, and is never deleted");
        lines.extend(self.external_volumes.iter().map(volume));
        lines.extend(self.external_networks.iter().map(|name| format!("the external network {name} is joined")));
        lines
    }
}

fn is_engine_socket(path: &str) -> bool {
    ["docker.sock", "podman.sock", "containerd.sock"].iter().any(|name| Path::new(path).ends_with(name))
}

/// In the app's data: the folder of a volume that the project declares.
pub fn volume_folder(volume: &str) -> String {
    format!("volumes/{volume}")
}

/// The name that Knarr gives a volume that has none. No path's name is another's, and no engine refuses it.
pub fn anonymous_volume(service: &str, target: &str) -> String {
    let target = target.trim_end_matches('/');
    let last: String = target.rsplit('/').next().unwrap_or_default().matches(char::is_alphanumeric).collect();
    let last: String = last.chars().filter(char::is_ascii).take(32).collect();
    format!("{service}-{last}-{:.8}", blake3::hash(target.as_bytes()).to_hex())
}

/// Whether one path is the other, or lies within it.
pub fn overlap(one: &str, other: &str) -> bool {
    Path::new(one).starts_with(other) || Path::new(other).starts_with(one)
}
