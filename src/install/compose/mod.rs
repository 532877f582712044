//! Running a Compose project on a node.
//!
//! Compose reads the project's files with the site's values, and Knarr changes the model that it prints: images by
//! their ids, volumes in the app's data folder, and labels that say whose each thing is. Every later command of Compose
//! gets that one file. `docs/maintainer/architecture.md` has the reasons.

mod addresses;
mod adoption;
mod container;
mod containers;
mod copied_data;
mod engine;
mod health;
mod home;
mod images;
mod logs;
mod model;
mod plan;
mod preflight;
mod project_files;
mod prune;
mod request;
mod scope;
mod scripts;
mod volumes;

pub(crate) use adoption::values_in_use;
pub(crate) use health::ServiceStatus;
pub(crate) use home::Home;
pub(crate) use images::size as image_bytes;
pub(crate) use logs::follow;
pub(crate) use plan::{ComposePlan, Settings};
pub(crate) use preflight::check as preflight;
pub(crate) use prune::prune;
pub(crate) use request::{Request, Verb};
pub(crate) use scope::ServiceScope;
