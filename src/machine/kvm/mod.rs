//! A virtual machine: its disks, its service on the host, and the way to its agent.

mod backlog;
mod board;
mod confinement;
mod connect;
mod definition;
mod first_boot;
mod power;
mod preflight;
mod provider;
mod qemu;
mod qmp;
mod relay;
mod resolve;
mod runner;

pub(crate) use definition::Kvm;
pub use runner::run_vm;
