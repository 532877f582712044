//! The values and settings on a command line, and in the files that it names.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::text::{self, Bytes};

const LARGEST_VALUE: u64 = 1 << 20;

/// What the command line says.
#[derive(Clone, Debug, Default)]
pub struct Given {
    /// `NAME=VALUE`.
    pub set: Vec<String>,
    /// `NAME=PATH`.
    pub set_file: Vec<String>,
    pub values: Vec<std::path::PathBuf>,
}

impl Given {
    /// Gives `take` each name with its text, and whether that is the path of a file. The last of a name counts.
    pub(super) fn each(&self, mut take: impl FnMut(&str, &str, bool) -> Result<()>) -> Result<()> {
        for path in &self.values {
            let lines = text::clean(
                read(path)?.text().with_context(|| format!("{} is not UTF-8 text; save it as that", path.display()))?,
            );
            ensure!(!lines.contains('\r'), "{} has lines that end in CR alone; save it with LF", path.display());
            let mut seen = BTreeSet::new();
            for (number, line) in (1..)
                .zip(lines.lines())
                .filter(|(_, line)| !line.trim().is_empty() && !line.trim_start().starts_with('#'))
            {
                let taken = split(line).and_then(|(name, value)| {
                    ensure!(seen.insert(name), "{name} is given twice; keep one");
                    ensure!(!value.contains(" #"), "put a comment on its own line; if ` #` belongs to {name}, use --set");
                    let quoted = value.len() > 1 && ['"', '\''].iter().any(|&mark| value.starts_with(mark) && value.ends_with(mark));
                    ensure!(
                        !quoted && value.trim() == value,
                        "the value of {name} has spaces or quotes around it. Remove them; if they belong to it, use --set or --set-file"
                    );
                    take(name, value, false)
                });
                taken.with_context(|| format!("{}, line {number}", path.display()))?;
            }
        }
        for pair in &self.set {
            split(pair).and_then(|(name, value)| take(name, value, false)).context("--set")?;
        }
        for pair in &self.set_file {
            split(pair).and_then(|(name, path)| take(name, path, true)).context("--set-file")?;
        }
        Ok(())
    }

    /// The settings `PREFIX.KEY`, by their keys.
    pub(super) fn settings(&self, prefix: &str) -> Result<BTreeMap<String, String>> {
        let mut settings = BTreeMap::new();
        self.each(|name, text, is_path| {
            if let Some(key) = name.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('.')) {
                settings.insert(key.to_owned(), if is_path { read_text(text.as_ref())? } else { text.to_owned() });
            }
            Ok(())
        })?;
        Ok(settings)
    }
}

/// The text is not shown: it may be a secret.
fn split(pair: &str) -> Result<(&str, &str)> {
    pair.split_once('=').map(|(name, value)| (name.trim(), value)).context("write NAME=VALUE")
}

pub(super) fn read_text(path: &Path) -> Result<String> {
    let text = text::clean(read(path)?.text().with_context(|| format!("{} is not UTF-8 text", path.display()))?);
    Ok(text.trim_end_matches('\n').to_owned())
}

pub(super) fn read(path: &Path) -> Result<Bytes> {
    let mut bytes = Vec::new();
    fs_err::File::open(path)?.take(LARGEST_VALUE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_VALUE, "{} is larger than 1 MiB, the limit for values", path.display());
    Ok(bytes.into())
}
