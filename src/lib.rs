//! Signed, self-extracting installers for airgapped sites.
//!
//! | Module | Job |
//! |---|---|
//! | [`orchestration`] | Runs a flow of steps. Start here. |
//! | [`product`] | Describes an app. |
//! | [`install`], [`layout`] | Build an app's tree, and say where it lies. |
//! | [`service`] | Turns an app into a service manager's definition. |
//! | [`archive`], [`trust`] | Pack, sign, prove and unfold the file that carries it all. |
//!
//! What this documentation shows is promised. The hidden module `internal` serves Knarr's own executables, and any
//! release may change it. So may it change the text of a message, and a serialised form that is not described here.
//!
//! The types of three other crates are part of the promise: [`Error`] is that of `anyhow` 1, free-form data is a `Value`
//! of `serde_json` 1, and the traits for serialising are those of `serde` 1.

#![warn(clippy::disallowed_methods)]

#[warn(missing_docs)]
pub mod archive;
#[warn(missing_docs)]
pub mod install;
#[warn(missing_docs)]
pub mod layout;
#[warn(missing_docs)]
pub mod orchestration;
#[warn(missing_docs)]
pub mod product;
#[warn(missing_docs)]
pub mod service;
#[warn(missing_docs)]
pub mod trust;

#[doc(hidden)]
pub mod internal;

mod appliance;
mod backup;
mod certificate;
mod cluster;
mod data;
mod dir;
mod disk;
mod docker;
mod error;
mod escape;
mod event;
mod firewall;
mod fsx;
mod hardening;
mod https;
mod json;
mod lifecycle;
mod link;
mod log;
mod log_tail;
mod machine;
mod module;
mod net;
mod nofollow;
mod os_metadata;
mod pipeline;
mod poll;
mod process;
mod redact;
mod registry;
mod runtime;
mod sandbox;
mod sha256;
mod site;
mod state;
mod system;
mod text;
mod transit;
mod watch;

pub use anyhow::{Error, Result};

#[cfg(doctest)]
#[doc = include_str!("../docs/modules.md")]
struct ModulesPage;
