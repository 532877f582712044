//! The files that macOS and Windows leave beside a user's own.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const NAMES: [&str; 10] = [
    ".DS_Store",
    "__MACOSX",
    ".Spotlight-V100",
    ".Trashes",
    ".fseventsd",
    ".TemporaryItems",
    "Thumbs.db",
    "desktop.ini",
    "$RECYCLE.BIN",
    "System Volume Information",
];

/// Whether the last name in `path` is that of such a file or folder.
pub fn is_os_metadata(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    name.starts_with(b"._")
        || name.ends_with(b":Zone.Identifier")
        || NAMES.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()))
}
