//! The build under test beside the real release 1. `scripts/suites/compat` builds both and runs this.
//!
//! The tests in `vm` are the suite's `vm` part, and all others are its `host` part.

#[path = "../support/mod.rs"]
mod support;

mod build;
mod deployment;
mod product;

mod control;
mod images;
mod interrupted;
mod lifecycle;
mod manifests;
mod ports;
mod scope;
mod shared_root;
mod values;
mod versions;
mod vm;
