//! Making a plan for a site: a look at what is there, and all that would make the change fail. Nothing is changed.

mod apps;
mod backup;
mod data;
mod drift;
mod edits;
mod hardening;
mod host;
mod machines;
mod packages;
mod planner;
mod ports;
mod resolve;
mod resources;
mod room;
mod stand_in;
mod version;

pub use host::host_summary;
pub(crate) use planner::{make_plan, resumed_scope};
