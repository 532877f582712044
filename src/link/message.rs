//! What the host and its agent say to each other after the greeting.

use serde::{Deserialize, Serialize};

use crate::install::{AppPlan, Op};

/// An archive on the host that the agent may read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Offer {
    pub size: u64,
    /// The statement that the host verified. It pins the index, and so every frame.
    pub statement: String,
}

/// Each message may have bytes attached.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum ToAgent {
    Perform {
        op: Box<Op>,
        offer: Option<Offer>,
    },
    /// The bytes that `Read` or `Exchange` asked for. There are none after a failure.
    Bytes,
    Follow(Vec<AppPlan>),
    Shell {
        argv: Vec<String>,
        terminal: Option<Terminal>,
    },
    /// For the shell; with nothing attached, the end of its input.
    Input,
    Resize {
        rows: u16,
        columns: u16,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Terminal {
    pub kind: String,
    pub rows: u16,
    pub columns: u16,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum ToHost {
    Read {
        offset: u64,
        length: usize,
    },
    /// For the request's stream.
    Exchange,
    Progress(u64),
    Output {
        error: bool,
    },
    Log {
        app: String,
        line: String,
    },
    /// The agent is still at work.
    Alive,
    Done(Result<serde_json::Value, String>),
}
