//! The files and folders that a service has from its project's folder or its host.

use knarr::internal::docker::{items, text};
use serde_json::Value;

use super::project::FOLDER;

pub struct Bind {
    /// Its carried path, or an absolute one of the host.
    pub source: String,
    pub target: String,
    pub is_writable: bool,
    /// It is one of the project's `secrets`.
    pub is_secret: bool,
}

impl Bind {
    pub fn is_of_host(&self) -> bool {
        self.source.starts_with('/')
    }
}

/// Its bind mounts, and the files of its secrets and configs.
pub fn binds(model: &Value, service: &Value) -> Vec<Bind> {
    let bind = |source: &Value, used: &Value, is_writable, is_secret| {
        let source = text(source).strip_prefix(FOLDER).map_or(text(source), |inside| inside.trim_matches('/'));
        Bind { source: source.to_owned(), target: text(&used["target"]).to_owned(), is_writable, is_secret }
    };
    let mounts = items(&service["volumes"]).iter().filter(|mount| mount["type"] == "bind");
    let mut all = Vec::from_iter(mounts.map(|mount| bind(&mount["source"], mount, mount["read_only"] != true, false)));
    for kind in ["secrets", "configs"] {
        let files = items(&service[kind]).iter().map(|used| (&model[kind][text(&used["source"])]["file"], used));
        all.extend(
            files.filter(|(file, _)| file.is_string()).map(|(file, used)| bind(file, used, false, kind == "secrets")),
        );
    }
    all
}
