//! The documents that the engineer attaches: release notes, and bills of materials of their own.

use std::collections::BTreeMap;

use super::checker::Checker;
use crate::project::Source;

/// The part that carries them, if there are any.
pub fn check(checker: &Checker) -> Option<Source> {
    let Checker { manifest, root, .. } = checker;
    let notes = manifest.notes.iter().map(|written| ("notes", root.get("notes"), written));
    let sboms = manifest.sboms.iter().map(|written| ("sboms", root.get("sboms").item(written), written));
    let mut files = BTreeMap::new();
    for (folder, location, written) in notes.chain(sboms) {
        let Some(path) = checker.file(&location, written) else { continue };
        let file = path.file_name()?.to_string_lossy();
        // Tools tend to call every bill `bom.json`.
        let numbered = (2..).map(|number| format!("{folder}/{number}-{file}"));
        let name = [format!("{folder}/{file}")].into_iter().chain(numbered).find(|name| !files.contains_key(name))?;
        files.insert(name, path);
    }
    (!files.is_empty()).then_some(Source::Files(files))
}
