//! Whose a path outside a bundle is.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use knarr::layout::Layout;

use crate::check::checker::Checker;
use crate::manifest::Manifest;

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

pub struct Places<'a> {
    manifest: &'a Manifest,
    /// The project's folder and the bundle, with and without links.
    project: Vec<PathBuf>,
    private: Vec<PathBuf>,
}

impl<'a> Places<'a> {
    pub fn new(checker: &Checker<'a>, bundle: Option<&Path>) -> Self {
        let folders = [checker.folder].into_iter().chain(bundle).map(|folder| Path::new(".").join(folder));
        let project = folders.flat_map(|folder| [folder.canonicalize(), std::path::absolute(folder)]).flatten();
        let is_below_top = |folder: &PathBuf| folder.parent().is_some();
        Self {
            manifest: checker.manifest,
            project: project.filter(is_below_top).collect(),
            private: PRIVATE.map(PathBuf::from).into_iter().chain(std::env::home_dir()).filter(is_below_top).collect(),
        }
    }

    /// `path` is absolute.
    pub fn of(&self, path: &Path) -> Place {
        let within = |folders: &[PathBuf]| folders.iter().any(|it| path.starts_with(it) && path != it.as_path());
        if self.is_made(path) {
            Place::Made
        } else if within(&self.project) || within(&self.private) && path.exists() {
            Place::BuildMachine
        } else {
            Place::Site
        }
    }

    fn is_made(&self, path: &Path) -> bool {
        let (layout, own) =
            (Layout::new("/"), [Layout::app_dir, Layout::config_dir, Layout::data_dir, Layout::log_dir]);
        // An app's folders have its name in their paths.
        let mut apps = path.iter().filter_map(OsStr::to_str).filter(|name| self.manifest.apps.contains_key(*name));
        apps.any(|app| own.iter().any(|folder| path.starts_with(folder(&layout, app))))
            || path.starts_with(layout.state_dir())
            || TRANSIENT.iter().any(|folder| path.starts_with(folder))
    }
}
