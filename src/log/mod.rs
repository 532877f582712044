//! Log files: writing those that Knarr keeps, and reading those and the apps' own by time.

mod excerpt;
pub mod folder;
pub mod kept;
pub mod time;
pub mod writer;

pub use excerpt::{Excerpt, Line, Query};
