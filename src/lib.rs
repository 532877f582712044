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
//! What this documentation shows is promised. Hidden items are shared with Knarr's own executables, and any release may
//! change them. So may it change the text of a message, and a serialised form that is not described here.
//!
//! The types of three other crates are part of the promise: [`Error`] is that of `anyhow` 1, free-form data is a `Value`
//! of `serde_json` 1, and the traits for serialising are those of `serde` 1.

#![warn(missing_docs)]

pub mod archive;
#[doc(hidden)]
pub mod event;
#[doc(hidden)]
pub mod fsx;
mod https;
pub mod install;
pub mod layout;
#[doc(hidden)]
pub mod link;
#[doc(hidden)]
pub mod machine;
#[doc(hidden)]
pub mod module;
pub mod orchestration;
#[doc(hidden)]
pub mod process;
pub mod product;
#[doc(hidden)]
pub mod registry;
pub mod service;
#[doc(hidden)]
pub mod sha256;
#[doc(hidden)]
pub mod site;
#[doc(hidden)]
pub mod state;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod transit;
pub mod trust;

pub use anyhow::{Error, Result};

#[cfg(doctest)]
#[doc = include_str!("../docs/modules.md")]
struct ModulesPage;
