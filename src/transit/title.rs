//! How messages name a release.

use crate::archive::Archive;

/// A release's name and version.
pub fn title(archive: &Archive) -> String {
    let statement = &archive.seal().statement;
    format!("{} {}", statement.name(), statement.version())
}
