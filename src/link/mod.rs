//! The link between the installer and its agent in another machine: any byte stream will do.
//!
//! The greeting (see `wire.rs`) never changes. It makes the agent become the host's own stub, so all that follows is
//! private to one build.

mod agent;
mod client;
mod ports;
mod shell;
mod wire;

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use crate::install::{AppPlan, Op};
use crate::sha256::Sha256;

pub use agent::{AgentOptions, serve};
pub(crate) use client::{Link, LinkLost};
pub(crate) use ports::PORT_PREFIX;
pub use ports::serve_ports;

/// The static executable that serves as agent, as the runner of virtual machines, and as `NAME-ctl`.
#[derive(Clone)]
pub struct Stub(Arc<(Vec<u8>, OnceLock<String>)>);

impl Stub {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self(Arc::new((bytes, OnceLock::new())))
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0.0
    }

    pub(crate) fn digest(&self) -> &str {
        self.0.1.get_or_init(|| hex::encode(Sha256::digest(self.bytes())))
    }
}

/// An archive on the host that the agent may read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Offer {
    size: u64,
    /// The statement that the host verified. It pins the index, and so every frame.
    statement: String,
}

/// Each message may have bytes attached.
#[derive(Debug, Serialize, Deserialize)]
enum ToAgent {
    Perform {
        op: Box<Op>,
        offer: Option<Offer>,
    },
    /// The bytes that `Read` asked for.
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
struct Terminal {
    kind: String,
    rows: u16,
    columns: u16,
}

#[derive(Debug, Serialize, Deserialize)]
enum ToHost {
    Read {
        offset: u64,
        length: usize,
    },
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
