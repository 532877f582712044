//! One [`ServiceSpec`], many service managers.
//!
//! [`renderer_for`] turns a spec into a manager's own definition and touches nothing.

#[allow(missing_docs)]
pub(crate) mod account;
mod backend;
mod driver;
pub(crate) mod hardening;
mod launcher;
mod link;
mod logs;
#[allow(missing_docs)]
pub(crate) mod manager;
pub(crate) mod podman;
pub(crate) mod spec;
mod tracked;
mod unit;
mod yaml;

mod detached;
mod dinit;
pub(crate) mod kubernetes;
mod oci;
mod openrc;
mod quadlet;
mod runit;
mod s6rc;
mod systemd;
mod sysv;
mod windows;

pub(crate) use account::Account;
pub(crate) use account::run_as;
pub use backend::{Backend, renderer_for};
pub(crate) use hardening::check_relax;
pub(crate) use manager::{Manager, Status};
pub use spec::{Rendered, RenderedFile, ServiceRenderer, ServiceSpec};
