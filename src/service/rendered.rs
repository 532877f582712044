//! A service in one manager's own terms.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::spec::ServiceSpec;
use crate::escape::shell;
use crate::layout::Layout;
use crate::redact::HIDDEN;

/// Turns a spec into one manager's definition, without touching the machine.
pub trait ServiceRenderer {
    /// The definition, or an error that names what this manager cannot express.
    fn render(&self, spec: &ServiceSpec, layout: &Layout) -> Result<Rendered>;
}

/// A service in one manager's own terms.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rendered {
    /// The files, with the main definition first.
    pub files: Vec<RenderedFile>,
    /// The commands that enable and start it, in order.
    pub verbs: Vec<Vec<String>>,
    /// What this manager cannot do for it.
    pub notes: Vec<String>,
}

/// One file of a definition.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RenderedFile {
    /// Where it goes.
    pub path: PathBuf,
    /// Its permission bits.
    pub mode: u32,
    /// Its text.
    pub content: String,
    /// Whether it holds secrets, and so must never be shown.
    pub secret: bool,
}

/// It does not show the text of a secret file.
impl std::fmt::Debug for RenderedFile {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let content = if self.secret { HIDDEN } else { &self.content };
        out.debug_struct("RenderedFile")
            .field("path", &self.path)
            .field("mode", &self.mode)
            .field("content", &content)
            .field("secret", &self.secret)
            .finish()
    }
}

impl Rendered {
    pub(super) fn file(&mut self, path: PathBuf, mode: u32, content: impl Into<String>) {
        self.files.push(RenderedFile { path, mode, content: content.into(), secret: false });
    }

    pub(super) fn secret_file(&mut self, path: PathBuf, content: String) {
        self.files.push(RenderedFile { path, mode: 0o600, content, secret: true });
    }

    pub(super) fn verb<'a>(&mut self, words: impl IntoIterator<Item = &'a str>) {
        self.verbs.push(words.into_iter().map(str::to_owned).collect());
    }

    pub(super) fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }
}

/// For people: each file under a comment that names it, secrets left out, then the commands and notes as comments.
impl std::fmt::Display for Rendered {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        for RenderedFile { path, mode, content, secret } in &self.files {
            let (remark, content) = if *secret { (", secret and not shown", "") } else { ("", content.as_str()) };
            writeln!(out, "# File {} (mode {mode:o}{remark})\n{content}", path.display())?;
        }
        for verb in &self.verbs {
            writeln!(out, "# Run: {}", shell::join(verb).replace('\n', "\n# "))?;
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "# Note: {note}"))
    }
}
