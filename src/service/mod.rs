//! One [`ServiceSpec`], many service managers.
//!
//! [`renderer_for`] turns a spec into a manager's own definition and touches nothing. [`Manager`] installs and runs it.

mod account;
mod backend;
mod driver;
mod hardening;
mod launcher;
mod logs;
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

pub use account::{Account, run_as};
pub use backend::{Backend, renderer_for};
pub use hardening::check_relax;
pub use manager::{Manager, Status};
pub use spec::{Rendered, RenderedFile, ServiceRenderer, ServiceSpec, check_signal};
