//! What a registry answers, and which failures are worth another try.

use anyhow::{Result, bail};
use serde_json::Value;
use ureq::http::HeaderMap;

use crate::text;

pub(super) struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// A failure that may not happen again: a broken connection, or a server in trouble.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Transient(pub String);

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn success(self) -> Result<Self> {
        if (200..300).contains(&self.status) {
            return Ok(self);
        }
        let said = self.json()["errors"][0]["message"].as_str().map(|words| format!(" ({})", text::printable(words)));
        let message = format!("the registry answers with status {}{}", self.status, said.unwrap_or_default());
        match self.status {
            403 => bail!("{message}: have the account allowed to push there"),
            408 | 429 | 500.. => bail!(Transient(format!("{message}: see its log"))),
            _ => bail!(message),
        }
    }
}

/// Repeats work that fails for a [`Transient`] reason, a few times.
pub fn with_retries<T>(mut work: impl FnMut() -> Result<T>) -> Result<T> {
    for pause in [250, 1000, 4000] {
        match work() {
            Err(error) if error.is::<Transient>() => std::thread::sleep(std::time::Duration::from_millis(pause)),
            result => return result,
        }
    }
    work()
}
