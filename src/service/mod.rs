//! One [`ServiceSpec`], many service managers.
//!
//! [`renderer_for`] turns a spec into a manager's own definition and touches nothing.

#[doc(hidden)]
mod account;
mod backend;
mod driver;
mod hardening;
mod launcher;
mod link;
mod logs;
#[doc(hidden)]
mod manager;
pub(crate) mod podman;
mod spec;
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

#[doc(hidden)]
pub use account::Account;
pub(crate) use account::run_as;
pub use backend::{Backend, renderer_for};
#[doc(hidden)]
pub use hardening::check_relax;
#[doc(hidden)]
pub use manager::{Manager, Status};
#[doc(hidden)]
pub use spec::check_signal;
pub use spec::{Rendered, RenderedFile, ServiceRenderer, ServiceSpec};
