//! One `--trust` argument.

use std::path::Path;
use std::sync::OnceLock;

use super::key::TrustedKey;
use super::policy_error::PolicyError;

/// A fingerprint or a key file. It is read once, since it may be a pipe.
#[derive(Clone)]
pub struct KeySource {
    argument: String,
    keys: OnceLock<Vec<TrustedKey>>,
}

impl KeySource {
    /// Reads nothing yet.
    pub fn new(argument: impl Into<String>) -> Self {
        Self { argument: argument.into(), keys: OnceLock::new() }
    }

    /// As it was typed.
    pub fn argument(&self) -> &str {
        &self.argument
    }

    /// What [`TrustedKey::load`] gave the first time.
    pub fn keys(&self) -> Result<Vec<TrustedKey>, PolicyError> {
        if let Some(keys) = self.keys.get() {
            return Ok(keys.clone());
        }
        let keys = TrustedKey::load(&self.argument)?;
        Ok(self.keys.get_or_init(|| keys).clone())
    }

    /// Whether another process would find the same keys under this argument.
    pub fn can_be_read_again(&self) -> bool {
        Path::new(&self.argument).is_file()
    }
}
