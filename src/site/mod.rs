//! One product on one site: what it has, what it is to have, and the way from one to the other.
//!
//! Data flows one way. The manifest and the flow give a [`DesiredState`]; [`preflight`] compares that with the site's
//! state and gives a [`plan`]; a [`transaction`] carries it out and reports events. [`operate`] takes no part in that.

pub(crate) mod adoption;
mod answers;
pub(crate) mod backup;
pub(crate) mod certificates;
mod cluster_settings;
mod control_program;
pub(crate) mod copied_folders;
mod declarations;
mod desired;
pub(crate) mod dotenv;
mod federate;
mod firewall;
pub(crate) mod given;
mod groups;
mod handle;
mod journal;
mod needs;
pub mod operate;
mod packages;
pub mod plan;
pub mod preflight;
mod release;
mod release_notes;
mod secrets;
pub(crate) mod servers;
mod state;
mod store;
pub(crate) mod summary;
pub mod transaction;
mod volumes;

pub use answers::Answers;
pub(crate) use declarations::{DeclaredMachine, DeclaredModule, Federation, StandIn};
pub use desired::DesiredState;
pub use given::Given;
pub use handle::Site;
pub use release::{Intent, Interrupted, Release};
pub use release_notes::ReleaseNotes;
