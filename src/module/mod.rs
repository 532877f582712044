//! Runs the modules that an installer carries: WASM in a sandbox, or native programs.

mod buffer;
mod child;
mod folder;
mod grants;
mod host;
mod job;
mod native;
mod protocol;
mod run;
mod wasm;

pub use child::MARK;
pub use grants::grants;
pub use protocol::{Action, Reply, Request};
pub use run::run;
pub use wasm::validate as validate_wasm;
