//! What is known of a chart or of manifests once they are checked.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use knarr::internal::fsx;
use knarr::internal::product::cluster::{ClusterSpec, VALUES};
use tempfile::TempDir;

use super::streams;
use crate::check::checker::Checker;

/// The cluster keeps those of three releases in one Secret, which holds 1 MiB.
const LARGEST_PACKED: usize = 300 << 10;

pub struct Checked {
    /// Without its images.
    pub spec: ClusterSpec,
    /// The app's part.
    pub gathered: TempDir,
    /// The vendor's folder that it has a copy of.
    pub copied: Option<PathBuf>,
    /// The Helm that is carried for it.
    pub program: Option<PathBuf>,
    /// Each as it is written, with the first object that has it.
    pub images: BTreeMap<String, String>,
    /// Those that only `helm test` would run.
    pub test_images: BTreeSet<String>,
}

impl Checked {
    /// Carries a stream of the vendor's, and notes the values that it uses.
    pub(super) fn keep(&mut self, checker: &Checker, file: &str, stream: &str) -> Result<()> {
        let fits = file == VALUES || zstd::bulk::compress(stream.as_bytes(), 9)?.len() <= LARGEST_PACKED;
        ensure!(fits, "these objects take more than 300 KiB when they are compressed; divide them among several apps");
        streams::note_variables(checker, stream, &mut self.spec)?;
        fsx::write(&self.gathered.path().join(file), 0o644, stream)
    }

    /// What `check` prints of it.
    pub fn description(&self, app: &str) -> String {
        let images = self.spec.images.keys().map(|image| format!("image {image}"));
        let lines: String =
            images.chain(self.spec.exposure.iter().cloned()).map(|line| format!("  {line}\n")).collect();
        format!("The app {app} is {}{}\n{lines}", self.spec.describe(), if lines.is_empty() { "." } else { ":" })
    }
}
