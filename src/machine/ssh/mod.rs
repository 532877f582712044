//! The way into a machine on the network.

mod client;
mod keys;
mod login;
mod operator;
mod server;
#[cfg(test)]
mod tests;

pub(super) use client::SshClient;
pub(super) use keys::{FOLDER as KEYS_FOLDER, Keys};
pub(super) use login::{Login, NoLogin, missing_program};
pub(super) use server::Server;
