//! Taking secrets out of text, at a cost that does not grow with their number.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::escape::filter::Filter;
use crate::escape::json;

/// What is shown in place of a secret.
pub(crate) const HIDDEN: &str = "[secret]";
/// Shorter secrets would blank out ordinary words and numbers.
const SHORTEST_SECRET: usize = 4;

/// Whether a secret would stay in redacted text, since none of its lines is long enough to be looked for.
pub(crate) fn is_too_short(secret: &str) -> bool {
    !secret.trim().is_empty() && secret.lines().all(|line| line.trim().len() < SHORTEST_SECRET)
}

#[derive(Default)]
pub(crate) struct Redactor {
    secrets: HashSet<String>,
    /// The lengths of the secrets that start with these bytes.
    lengths: HashMap<[u8; SHORTEST_SECRET], BTreeSet<usize>>,
}

impl Redactor {
    /// Logs come a line at a time, so each line of `secret` is hidden by itself, as it is and as it would be quoted.
    /// Quoting can also make one line of them all.
    pub fn add(&mut self, secret: &str) {
        let whole = secret.contains('\n').then_some(secret);
        for piece in secret.lines().chain(whole).map(str::trim).filter(|piece| piece.len() >= SHORTEST_SECRET) {
            let filtered = Filter::ALL.iter().filter_map(|filter| filter.content(piece).ok());
            filtered.chain([json::string_content(piece), piece.to_owned()]).for_each(|form| self.insert(form));
        }
    }

    fn insert(&mut self, secret: String) {
        if let Some(start) = secret.as_bytes().first_chunk() {
            self.lengths.entry(*start).or_default().insert(secret.len());
            self.secrets.insert(secret);
        }
    }

    /// Secrets that overlap are replaced together, so that no part of either is left.
    pub fn redact(&self, text: &str) -> String {
        let (mut out, mut done) = (String::new(), 0);
        for start in 0..text.len() {
            let Some(length) = text.get(start..).and_then(|rest| self.longest_at(rest)) else { continue };
            if start >= done {
                out.extend([&text[done..start], HIDDEN]);
            }
            done = done.max(start + length);
        }
        out + &text[done..]
    }

    /// The length of the longest secret that `text` starts with.
    fn longest_at(&self, text: &str) -> Option<usize> {
        let lengths = self.lengths.get(text.as_bytes().first_chunk()?)?.range(..=text.len());
        lengths.rev().copied().find(|&length| text.get(..length).is_some_and(|start| self.secrets.contains(start)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_secret_is_left_and_nothing_else_is_touched() {
        let mut redactor = Redactor::default();
        ["pass", "password", "wordsåx", "secret", "abc"].iter().for_each(|secret| redactor.add(secret));
        for (text, expected) in [
            ("å pass, password, passwoå", "å [secret], [secret], [secret]woå"),
            ("passwordsåx!", "[secret]!"),
            ("passpass", "[secret][secret]"),
            ("abc pas", "abc pas"),
            ("", ""),
        ] {
            assert_eq!(redactor.redact(text), expected);
        }
    }
}
