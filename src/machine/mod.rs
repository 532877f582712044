//! Machines other than the host: whatever can start the stub as an agent and give a byte stream to it.
//!
//! Every kind of machine implements `provider::Provider`, and has one line in `kinds`.

mod accel;
mod capabilities;
mod config;
mod folder;
mod host;
mod info;
mod kinds;
mod kvm;
mod logins;
mod mime;
mod oci;
mod provider;
mod record;
mod redfish;
pub(crate) mod seed;
mod ssh;
mod terraform;
#[cfg(test)]
mod tests;
mod transition;
mod transport;

pub use accel::Accel;
pub(crate) use config::MachineConfig;
pub(crate) use host::Host;
pub(crate) use info::Ownership;
pub(crate) use kinds::Machine;
pub use kvm::run_vm;
pub(crate) use provider::{Findings, History, Purpose};
pub(crate) use record::prune;
pub(crate) use transition::Transition;
