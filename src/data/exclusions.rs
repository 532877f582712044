//! What is left out of a snapshot.

use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use crate::dir::Step;

/// Paths in an app's data folder.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Exclusions {
    /// A restore empties them.
    pub transient: Vec<String>,
    /// A part of the app keeps running on them, so a restore leaves them as they are.
    pub spared: Vec<String>,
}

/// The same with the owned paths, ready for a walk.
pub(super) struct Filter {
    transient: Vec<PathBuf>,
    spared: Vec<PathBuf>,
    owns: Vec<PathBuf>,
}

impl Filter {
    pub fn new(excluded: &Exclusions, owns: &[String]) -> Self {
        let lists = [&excluded.transient[..], &excluded.spared, owns];
        let [transient, spared, owns] = lists.map(|list| list.iter().map(PathBuf::from).collect());
        Self { transient, spared, owns }
    }

    /// Whether a step of a walk from the folder `top` is left out. A transient folder or link is itself kept, since the
    /// app may not make it again, and so is whatever `owns` names inside one.
    pub fn covers(&self, top: &Path, step: &Step) -> bool {
        if self.spared.iter().any(|spared| top.join(step.path).starts_with(spared)) {
            return true;
        }
        self.transient.iter().any(|transient| {
            let path = top.join(step.path);
            if path == *transient {
                return step.entry.stat.kind() == FileType::RegularFile && !step.entry.is_mount;
            }
            let mut inside = self.owns.iter().filter(|owned| owned.starts_with(transient) && *owned != transient);
            path.starts_with(transient) && !inside.any(|owned| owned.starts_with(&path) || path.starts_with(owned))
        })
    }
}
