//! The names in a spool's folder.

use std::path::{Path, PathBuf};

use crate::dir::Dir;

/// The index of the last pass.
pub(super) const INDEX: &str = "index";
pub(super) const STAMPS: &str = "stamps";

/// The frames that one pass has added.
pub(super) fn frames(spool: &Dir, pass: u64) -> PathBuf {
    spool.path().join(format!("frames-{pass}"))
}

/// The copy of the large file that has this name in the tar.
pub(super) fn copy_name(name: &Path) -> String {
    blake3::hash(name.as_os_str().as_encoded_bytes()).to_string()
}
