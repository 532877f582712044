//! The release notes in an installer, as `inspect` and the plan show them.

use std::fmt;

use anyhow::Result;
use serde::Serialize;

use crate::archive::Archive;
use crate::product::part;
use crate::text;

/// So many lines are shown, from no more than so many bytes.
const LINES: usize = 40;
const BYTES: usize = 8 << 10;

/// Serialised, it is `notes` in `docs/json.md`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReleaseNotes {
    /// What to give to `extract`.
    pub path: String,
    /// Their beginning, safe to print. It is empty where they are not text.
    pub text: String,
    /// Whether the file has more than that.
    pub truncated: bool,
}

impl ReleaseNotes {
    pub fn of(archive: &Archive) -> Result<Option<Self>> {
        // The part is sorted, and `notes/` comes before `sboms/`.
        let Some(name) = archive.first_file(part::DOCS)?.filter(|name| name.starts_with("notes/")) else {
            return Ok(None);
        };
        let (path, mut start, mut size) = (format!("{}/{name}", part::DOCS), Vec::new(), 0);
        archive.stream(&path, &mut |run| {
            start.extend(run.iter().take(BYTES - start.len()));
            size += run.len();
            anyhow::Ok(())
        })?;
        // The cut may fall inside a character.
        let readable = start.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        if start.len() - readable.len() > 3 || readable.contains('\0') {
            return Ok(Some(Self { path: text::printable(&path), text: String::new(), truncated: true }));
        }
        let all = text::printable(&text::clean(readable));
        let lines: Vec<&str> = all.trim().lines().collect();
        let truncated = size > readable.len() || lines.len() > LINES;
        Ok(Some(Self { path: text::printable(&path), text: lines[..lines.len().min(LINES)].join("\n"), truncated }))
    }
}

/// A title, and each line behind a bar, so that the vendor's words cannot pass for Knarr's.
impl fmt::Display for ReleaseNotes {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Release notes, from {}", self.path)?;
        self.text.lines().try_for_each(|line| write!(out, "\n{}", format!("  | {line}").trim_end()))?;
        if self.truncated {
            write!(out, "\n  To read all of them, use `extract` with that path.")?;
        }
        Ok(())
    }
}
