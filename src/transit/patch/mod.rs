//! The difference between two installers, from which the newer is rebuilt byte for byte.
//!
//! A patch carries the new index and seal whole, so it shows what signed release it leads to, and each rebuilt frame
//! can be held against its signed SHA-256. Frames differ by their content, so they must be compressed again.

mod anchors;
mod apply;
mod delta;
mod diff;
mod format;
mod open;
mod repack;

pub use diff::{DiffOptions, diff};
pub use open::Patch;
pub use repack::{COMPRESS_FRAMES, compress_frames};
