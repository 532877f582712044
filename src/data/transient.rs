//! What an app's `transient` leaves out of a snapshot.

use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use crate::dir::Step;

/// The transient paths and the owned ones, all from the data folder.
pub(super) struct Transient {
    paths: Vec<PathBuf>,
    owns: Vec<PathBuf>,
}

impl Transient {
    pub fn new(paths: &[String], owns: &[String]) -> Self {
        let [paths, owns] = [paths, owns].map(|list| list.iter().map(PathBuf::from).collect());
        Self { paths, owns }
    }

    /// Whether a step of a walk from the folder `top` is left out. A transient folder or link is itself kept, since the
    /// app may not make it again, and so is whatever `owns` names inside one.
    pub fn covers(&self, top: &Path, step: &Step) -> bool {
        self.paths.iter().any(|transient| {
            let path = top.join(step.path);
            if path == *transient {
                return step.entry.stat.kind() == FileType::RegularFile && !step.entry.is_mount;
            }
            let mut inside = self.owns.iter().filter(|owned| owned.starts_with(transient) && *owned != transient);
            path.starts_with(transient) && !inside.any(|owned| owned.starts_with(&path) || path.starts_with(owned))
        })
    }
}
