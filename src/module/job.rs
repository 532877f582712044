//! One run of a module, and its limits.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::buffer::OutputBuffer;
use super::protocol::Action;
use crate::layout::Layout;
use crate::product::ModuleSpec;

/// What both runtimes need for one run.
#[derive(Clone)]
pub struct Job {
    pub spec: ModuleSpec,
    pub layout: Layout,
    pub kind: String,
    pub action: Action,
    pub started: Instant,
    pub output: OutputBuffer,
    pub log: OutputBuffer,
}

impl Job {
    /// The time that remains, or an error once there is none.
    pub fn time_left(&self) -> Result<Duration> {
        let limit = Duration::from_secs(self.spec.limits.timeout_secs.into());
        limit.checked_sub(self.started.elapsed()).ok_or_else(|| self.out_of_time())
    }

    pub fn out_of_time(&self) -> anyhow::Error {
        anyhow!("it did not finish within its time limit of {} s (limits.timeout_secs)", self.spec.limits.timeout_secs)
    }
}
