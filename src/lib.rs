//! Signed, self-extracting installers for airgapped sites.
//!
//! [`orchestration`] runs a flow of steps, [`product`] describes what they install, [`service`] turns an app into a
//! service definition, and [`archive`] and [`trust`] pack and prove the file that carries it all.
//!
//! Hidden modules are shared with Knarr's own executables and are not part of the promised interface.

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
