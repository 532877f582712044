//! The link between the installer and its agent in another machine: any byte stream will do.
//!
//! The greeting (see `wire.rs`) never changes. It makes the agent become the host's own stub, so all that follows is
//! private to one build.

mod agent;
mod channel;
mod client;
mod message;
mod ports;
mod shell;
mod stub;
mod wire;

pub use agent::{AgentOptions, serve};
pub(crate) use client::{Link, LinkLost};
pub(crate) use ports::PORT_PREFIX;
pub use ports::serve_ports;
pub use stub::Stub;
