//! The files that all of a site's products share, each with its own Knarr.

use serde::{Deserialize, Serialize};

/// `trust.json`.
#[derive(Serialize, Deserialize)]
#[serde(default)]
pub struct Trust {
    pub keys: Vec<TrustedKey>,
    pub threshold: usize,
    pub revoked: Vec<String>,
}

impl Default for Trust {
    fn default() -> Self {
        Self { keys: Vec::new(), threshold: 1, revoked: Vec::new() }
    }
}

#[derive(Serialize, Deserialize)]
pub struct TrustedKey {
    pub fingerprint: String,
    #[serde(default)]
    pub comment: String,
}

/// One line of `audit.log`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AuditRecord {
    pub time: String,
    pub user: String,
    pub action: String,
    pub product: Option<String>,
    pub version: Option<String>,
    pub digest: Option<String>,
    pub signers: Vec<String>,
    pub overrides: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    pub result: String,
    pub detail: String,
}
