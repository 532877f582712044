//! `knarr.ron` as it is written. Reading it opens no other file; [`crate::check`] does that.
//!
//! Each part of the manifest has one file here that reads its fields, and one of the same name in `check` that checks
//! them and fills in what the installer carries. That type is in the library's `product` folder.
//!
//! | To add | Read it in | Check it in | The site gets it as |
//! |---|---|---|---|
//! | A top-level field | `installer.rs` | `check/installer.rs` | `Product` |
//! | A field of `App(...)` | `app.rs` | `check/app.rs` | `ComponentSpec` |
//! | A field of `Compose(...)` | `compose.rs` | `check/compose` | `ComposeSpec` |
//! | A field of `Helm(...)` or `Manifests(...)` | `cluster.rs` | `check/cluster` | `ClusterSpec` |
//! | A kind of value | `value.rs` | `check/value.rs` | `ValueSpec` |
//! | A field of a module | `module.rs` | `check/module.rs` | `ModuleSpec` |
//! | A kind of machine | `machine.rs` | a new file in `check/machine` | `MachineSpec` |
//!
//! Asking for a field is what makes it known: any other name is reported as a mistake, with the nearest known one.

mod app;
mod cluster;
mod compose;
mod image;
mod installer;
mod machine;
mod module;
mod structs;
mod value;

pub use app::{App, Container, File};
pub use cluster::{Cluster, Helm, Objects};
pub use compose::Compose;
pub use image::{ImageSource, as_ron};
pub use installer::Manifest;
pub use machine::{Kvm, Machine, MachineKind, Terraform};
pub use module::Module;
