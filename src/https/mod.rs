//! Connections to a server that the site has named.

mod client;
mod connector;
mod verifier;

pub use client::{agent, client, identity, outdated, roots, unreachable};
pub use connector::Tls;
pub use verifier::{REFUSAL, Verifier, provider};
