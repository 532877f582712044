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

/// Whether the reason of a [`Status::Failed`] leaves open that the program ended well: it gives no status, or 0.
pub(crate) fn may_have_ended_well(why: &str) -> bool {
    why == "it has exited" || why.ends_with("status 0)") || why.ends_with("has just been restarted")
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
