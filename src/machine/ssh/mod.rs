//! The way into a machine on the network.

mod client;
mod keys;
#[cfg(test)]
mod tests;

pub(super) use client::{NoLogin, SshClient, missing_program};
pub(super) use keys::{FOLDER as KEYS_FOLDER, Keys};
