//! The text of a manifest or flow: reading it within its limit, and showing a place in it.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::syntax::{MAX_BYTES, Mistake};

/// How much of a long line a mistake shows on each side of its caret.
const EXCERPT: usize = 60;
/// How many bytes lie between two counts of characters.
const STRIDE: usize = 1024;

/// Reads a file and [`clean`](crate::text::clean)s it. One that is far too long is refused without being read whole.
pub fn read_source(path: &Path) -> Result<String> {
    // The limit is on the cleaned text, which may be half as long.
    let (most, mut bytes) = (2 * MAX_BYTES + "\u{feff}".len(), Vec::new());
    fs_err::File::open(path)?.take(most as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= most, "{} is over {} MiB long; is it the right file?", path.display(), MAX_BYTES >> 20);
    let text = str::from_utf8(&bytes).with_context(|| format!("expected a text file in UTF-8: {}", path.display()))?;
    Ok(crate::text::clean(text))
}

/// Finds lines and columns in one text, at a cost that does not grow with the text.
pub struct LineIndex {
    starts: Vec<usize>,
    /// The characters before each multiple of [`STRIDE`].
    counts: Vec<usize>,
}

fn count_chars(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| **byte & 0xc0 != 0x80).count()
}

impl LineIndex {
    pub fn new(text: &str) -> Self {
        let starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let mut counts = vec![0];
        for chunk in text.as_bytes().chunks(STRIDE) {
            counts.push(counts[counts.len() - 1] + count_chars(chunk));
        }
        Self { starts, counts }
    }

    /// The line and the column, both from 1, of a byte of the text.
    fn position(&self, text: &str, offset: usize) -> (usize, usize) {
        let before = |at: usize| self.counts[at / STRIDE] + count_chars(&text.as_bytes()[at - at % STRIDE..at]);
        let line = self.starts.partition_point(|start| *start <= offset);
        (line, before(offset) - before(self.starts[line - 1]) + 1)
    }

    /// `FILE:LINE:COLUMN: MESSAGE`, then the line with carets under the mistake.
    pub fn show(&self, file: &str, text: &str, Mistake { span, message }: &Mistake) -> String {
        let (number, column) = self.position(text, span.start);
        let indent = (column - 1).min(EXCERPT);
        let start = span.start - text[..span.start].chars().rev().take(indent).map(char::len_utf8).sum::<usize>();
        let visible = |c: char| if c.is_control() { ' ' } else { c };
        let line: String = text[start..].chars().take_while(|c| *c != '\n').take(2 * EXCERPT).map(visible).collect();
        let width = text[span.clone()].chars().take(line.chars().count().saturating_sub(indent)).count().max(1);
        let (margin, carets) = (number.to_string().len(), "^".repeat(width));
        format!("{file}:{number}:{column}: {message}\n  {number} | {line}\n  {:margin$} | {:indent$}{carets}", "", "")
    }
}
