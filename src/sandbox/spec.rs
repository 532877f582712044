//! What a sandbox is to have.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::engine::EngineKind;

/// Where a sandbox sees its scratch folder.
pub const SCRATCH: &str = "/run/knarr-sandbox";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sandbox {
    /// An empty folder on the host, for all that is too large for memory.
    pub scratch: PathBuf,
    pub root: Root,
    /// The engine that is started in it.
    pub engine: Option<EngineKind>,
    /// Whether anything in it runs containers.
    pub has_containers: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Root {
    /// The host's files, with what is written to them in memory. The `fresh` folders are empty, and lie in the scratch
    /// folder's `FOLDERS`.
    CopyOfHost { fresh: Vec<PathBuf> },
    /// The scratch folder's [`ROOT`]. Each of the host's paths that is `shown` lies at its place there, read-only.
    Own { shown: Vec<(PathBuf, PathBuf)> },
}

pub const FOLDERS: &str = "folders";
pub const ROOT: &str = "root";
