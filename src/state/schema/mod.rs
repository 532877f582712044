//! The stored forms, by version. This is the only place that names a stored key.
//!
//! The live types are free to change, and [`Stored`] converts between the two.

mod convert;
#[cfg(test)]
mod frozen;
mod stored;
pub mod v1;
pub mod v2;

pub use stored::Stored;
pub(crate) use stored::{stored_enum, stored_struct};
