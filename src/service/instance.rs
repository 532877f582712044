//! One service under one manager, and where its own files are.

use std::path::PathBuf;

use super::backend::Backend;
use super::spec::ServiceSpec;
use crate::layout::Layout;
use crate::log::folder::Folder;
use crate::log::kept;

/// The name, in a service's own folder, of the file that holds its secrets.
pub const SECRETS: &str = "secrets";
/// The name, in a service's log folder, of the file that gets its output.
pub const SERVICE_LOG: &str = "service.log";

/// One service under one manager.
#[derive(Clone, Copy)]
pub struct Service<'a> {
    pub backend: Backend,
    pub spec: &'a ServiceSpec,
    pub layout: &'a Layout,
}

impl Service<'_> {
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// A file in the service's own folder, which goes when the service is removed.
    pub fn own(&self, file: &str) -> PathBuf {
        own_folder(self.backend, self.name(), self.layout).join(file)
    }

    /// The file that takes its output under a manager with no log of its own.
    pub fn log(&self) -> PathBuf {
        self.log_dir().join(SERVICE_LOG)
    }

    /// Where it writes log files of its own, unless that is in a cluster.
    pub fn log_folder(&self) -> Option<Folder> {
        let except = if self.backend.logs_to_file() { vec![self.log(), kept::older(&self.log())] } else { Vec::new() };
        (self.backend != Backend::Kubernetes).then(|| Folder { path: self.log_dir(), except })
    }

    fn log_dir(&self) -> PathBuf {
        let given = Some(self.spec.log_dir.clone()).filter(|folder| !folder.as_os_str().is_empty());
        given.unwrap_or_else(|| self.layout.log_dir(self.name()))
    }
}

pub fn own_folder(backend: Backend, name: &str, layout: &Layout) -> PathBuf {
    layout.state_dir().join("services").join(backend.name()).join(name)
}
