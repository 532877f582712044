//! What a driver tells the process that started it.

use anyhow::Result;
use knarr_stub::output;
use serde::{Deserialize, Serialize};

use super::report::{SiteReport, Stage};

/// A line of the driver's output.
#[derive(Serialize, Deserialize)]
pub enum Message {
    Site(SiteReport),
    /// What is being waited for from now on.
    Task(String),
    Stage(Stage),
    End,
    /// The fault is not the installer's.
    Error(String),
}

impl Message {
    pub fn send(&self) -> Result<()> {
        output::print(serde_json::to_string(self)? + "\n")
    }
}
