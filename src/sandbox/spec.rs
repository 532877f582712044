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
    /// These folders are empty in the sandbox, and lie in the scratch folder's [`FOLDERS`].
    pub fresh: Vec<PathBuf>,
    /// The engine that is started in it.
    pub engine: Option<EngineKind>,
    /// Whether anything in it runs containers.
    pub has_containers: bool,
}

pub const FOLDERS: &str = "folders";
