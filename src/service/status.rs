//! What a service is doing.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a service is doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Status {
    /// It is up, or on its way up.
    Running {
        /// Its main process, where that is on this machine and known.
        pid: Option<u32>,
    },
    /// It was stopped, or never started.
    Stopped,
    /// It has exited by itself: it is down, or was restarted within the last ten seconds.
    Failed(String),
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Running { pid: Some(pid) } => write!(formatter, "running (pid {pid})"),
            Self::Running { pid: None } => write!(formatter, "running"),
            Self::Stopped => write!(formatter, "stopped"),
            Self::Failed(why) => write!(formatter, "failed: {why}"),
        }
    }
}
