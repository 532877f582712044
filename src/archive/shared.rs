//! Content that several parts have, and that is carried once.
//!
//! Such a file is a part of its own, and the part `shared.json` says where it belongs. A part that is all the same as another
//! is an empty folder, which that map lists too. A reader that knows nothing of this can still check every byte.

use std::collections::BTreeMap;

use super::entry::names;
use super::error::Result;
use super::open::Archive;

/// A JSON object with each path that is left out of its part, and the part that has its content.
pub const SHARED_PART: &str = "shared.json";

impl Archive {
    /// That object. What does not have its form, or is not a plain path, is no such map's.
    pub(crate) fn shared_files(&self) -> Result<&BTreeMap<String, String>> {
        if let Some(known) = self.shared.get() {
            return Ok(known);
        }
        let listed = self.part(SHARED_PART).map(|_| self.pluck(SHARED_PART)).transpose()?.unwrap_or_default();
        let mut files: BTreeMap<String, String> = serde_json::from_slice(&listed).unwrap_or_default();
        files.retain(|path, _| names(path.as_bytes()).all(|name| !matches!(name, b"" | b"." | b"..")));
        Ok(self.shared.get_or_init(|| files))
    }

    /// The part that has the content of this one, but for the files that the map lists within it.
    pub(crate) fn original<'a>(&'a self, part: &'a str) -> Result<&'a str> {
        Ok(if part == SHARED_PART { part } else { self.shared_files()?.get(part).map_or(part, String::as_str) })
    }

    /// Those that lie within `top`, each by its path from there.
    pub(crate) fn shared_within(&self, top: &str) -> Result<Vec<(&str, &str)>> {
        let inside = self
            .shared_files()?
            .iter()
            .filter_map(|(path, part)| Some((path.strip_prefix(top)?.strip_prefix('/')?, part.as_str())));
        Ok(inside.collect())
    }
}
