//! The values and vars that an app's strings can name.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};

use crate::product::template;
use crate::text::Bytes;

/// What `${{ name }}` can stand for.
#[derive(Clone, Default)]
pub struct Variables {
    pub known: BTreeMap<String, Bytes>,
    pub secret: BTreeSet<String>,
    /// The optional files that the site has left out. They are known, and empty.
    pub absent: BTreeSet<String>,
    /// Shows an unknown name as `<name>` and goes on: a module that has not run yet may supply it.
    pub lenient: bool,
}

impl Variables {
    /// The same, for a plan or a guess, where a name may still be unknown.
    pub fn lenient(&self) -> Self {
        Self { lenient: true, ..self.clone() }
    }

    pub fn text(&self, name: &str) -> Result<String> {
        match self.known.get(name) {
            Some(value) => Ok(value.text().with_context(|| format!("the value {name} is not UTF-8 text"))?.to_owned()),
            None if self.lenient => Ok(format!("<{name}>")),
            None => Err(template::unknown(name, &self.known)),
        }
    }

    /// Like [`Self::text`], for a place that others can read.
    pub fn public_text(&self, name: &str) -> Result<String> {
        ensure!(!self.secret.contains(name), "the secret {name} would be readable here; pass it in `env` or `files`");
        self.text(name)
    }

    pub fn expand_public(&self, text: &str) -> Result<String> {
        template::expand(text, |name| self.public_text(name))
    }

    /// The expanded text, and whether it holds a secret.
    pub(super) fn expand(&self, text: &str) -> Result<(String, bool)> {
        let secret = template::names(text)?.iter().any(|name| self.secret.contains(name));
        Ok((template::expand(text, |name| self.text(name))?, secret))
    }
}
