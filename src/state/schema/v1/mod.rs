//! Format 1: all that release 1 can read.
//!
//! No key here changes its name or its type, and no enum that `state.json` holds gains a variant. A struct may gain an
//! optional key that is left out while it is unused, unless it denies unknown fields.

mod app;
mod cluster;
mod compose;
mod journal;
mod machine;
mod machines;
mod product;
mod shared;
mod state;
mod summary;
mod version;

pub use app::*;
pub use cluster::*;
pub use compose::*;
pub use journal::*;
pub use machine::*;
pub use product::*;
pub use shared::*;
pub use state::*;
pub use summary::*;
