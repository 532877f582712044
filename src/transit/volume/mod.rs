//! A file cut into parts for small media. The first part starts with the stub, so it runs.

mod find;
mod gather;
mod label;
mod place;
mod split;

pub use find::Volumes;
pub use gather::{Ask, Wanted};
pub(super) use label::number_in;
pub use split::{PartSize, Plan, Split, split};
