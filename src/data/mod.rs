//! The apps' data on one node.

mod volume;

pub use volume::Volume;
