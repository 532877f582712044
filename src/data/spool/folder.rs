//! The names in a spool's folder.

use std::path::{Path, PathBuf};

/// The index of the last pass.
pub(super) const INDEX: &str = "index";
pub(super) const STAMPS: &str = "stamps";

/// One of the files that hold the frames which a pass has added. Every pass has the first.
pub(super) fn segment(spool: &Path, pass: u64, number: u64) -> PathBuf {
    spool.join(format!("frames-{pass}-{number}"))
}

/// The copy of the large file that has this name in the tar.
pub(super) fn copy_name(name: &Path) -> String {
    blake3::hash(name.as_os_str().as_encoded_bytes()).to_string()
}
