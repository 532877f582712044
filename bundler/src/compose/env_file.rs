//! An env file of a project, entry by entry. Its comments are dropped, since old passwords linger in them.

use std::path::Path;

use anyhow::{Context, Result};
use knarr::internal::site::dotenv_entry;
use knarr::internal::text;

use super::documents::variables_in;

pub struct Entry {
    pub name: String,
    /// Without its quotes, and before interpolation.
    pub value: String,
    /// Whether Compose takes its value as it is.
    pub is_literal: bool,
    /// As it is written, with its newline.
    pub text: String,
}

/// What is no entry stays as it is, for Compose to judge.
pub fn read(path: &Path) -> Result<Vec<Entry>> {
    let whole = text::read(path).with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
    let (mut rest, mut entries) = (whole.as_str(), Vec::new());
    while !rest.is_empty() {
        let (line, next) = rest.split_once('\n').unwrap_or((rest, ""));
        if line.trim().is_empty() || line.trim_start().starts_with('#') {
            rest = next;
            continue;
        }
        let odd =
            || line.split_once('=').map_or((line, String::new(), next), |(name, value)| (name, value.into(), next));
        let (name, value, next) = dotenv_entry(rest, &|_| false).unwrap_or_else(|_| odd());
        let written = rest[..rest.len() - next.len()].trim_end();
        let is_quoted = written.split_once(['=', ':']).is_some_and(|(_, value)| value.trim_start().starts_with('\''));
        let is_literal = is_quoted || variables_in(&written.replace("\\$", "")).next().is_none();
        entries.push(Entry { name: name.trim().to_owned(), value, is_literal, text: format!("{written}\n") });
        rest = next;
    }
    Ok(entries)
}
