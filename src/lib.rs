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
#![warn(missing_docs)]

pub mod archive;
mod escape;
#[allow(missing_docs)]
mod event;
#[allow(missing_docs)]
mod fsx;
mod https;
pub mod install;
#[doc(hidden)]
pub mod internal;
pub mod layout;
#[allow(missing_docs)]
mod link;
#[allow(missing_docs)]
mod machine;
#[allow(missing_docs)]
mod module;
pub mod orchestration;
mod poll;
mod process;
pub mod product;
#[allow(missing_docs)]
mod registry;
pub mod service;
#[allow(missing_docs)]
mod sha256;
#[allow(missing_docs)]
mod site;
#[allow(missing_docs)]
mod state;
#[allow(missing_docs)]
mod text;
#[allow(missing_docs)]
mod transit;
pub mod trust;

pub use anyhow::{Error, Result};

#[cfg(doctest)]
#[doc = include_str!("../docs/modules.md")]
struct ModulesPage;
