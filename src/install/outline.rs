//! What a probe knows of the installer that it is sent ahead of.

use serde::{Deserialize, Serialize};

use super::needs::Needs;
use crate::archive::Part;

/// A probe's `probe.json`: all that preflight asks of the parts that the probe leaves out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    /// The size of the installer.
    pub bytes: u64,
    pub parts: Vec<Part>,
    #[serde(default)]
    pub needs: Needs,
}
