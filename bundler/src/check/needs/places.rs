//! Whose a path outside a bundle is.

use std::path::{Path, PathBuf};

use knarr::layout::Layout;

use crate::check::checker::Checker;

/// Where people and build jobs keep their own files.
const PRIVATE: [&str; 6] = ["/home", "/root", "/Users", "/tmp", "/var/tmp", "/builds"];
/// What is there only while a system or a service runs.
const TRANSIENT: [&str; 5] = ["/dev", "/proc", "/sys", "/run", "/var/run"];

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// An install or a boot makes it.
    Made,
    BuildMachine,
    Site,
}

pub struct Places {
    /// The folders of the product's apps on site.
    made: Vec<PathBuf>,
    /// The project's folder and the bundle, with and without links.
    project: Vec<PathBuf>,
    private: Vec<PathBuf>,
}

impl Places {
    pub fn new(checker: &Checker, bundle: Option<&Path>) -> Self {
        let (layout, own) =
            (Layout::new("/"), [Layout::app_dir, Layout::config_dir, Layout::data_dir, Layout::log_dir]);
        let apps = checker.manifest.apps.keys().flat_map(|app| own.map(|folder| folder(&layout, app)));
        let folders = [checker.folder].into_iter().chain(bundle).map(|folder| Path::new(".").join(folder));
        let project = folders.flat_map(|folder| [folder.canonicalize(), std::path::absolute(folder)]).flatten();
        let is_below_top = |folder: &PathBuf| folder.parent().is_some();
        Self {
            made: apps.chain([layout.state_dir()]).chain(TRANSIENT.map(PathBuf::from)).collect(),
            project: project.filter(is_below_top).collect(),
            private: PRIVATE.map(PathBuf::from).into_iter().chain(std::env::home_dir()).filter(is_below_top).collect(),
        }
    }

    /// `path` is absolute.
    pub fn of(&self, path: &Path) -> Place {
        let within = |folders: &[PathBuf]| folders.iter().any(|it| path.starts_with(it) && path != it.as_path());
        if self.made.iter().any(|folder| path.starts_with(folder)) {
            Place::Made
        } else if within(&self.project) || within(&self.private) && path.exists() {
            Place::BuildMachine
        } else {
            Place::Site
        }
    }
}
