//! The flow language.

mod definition;
pub(crate) mod parse;
#[allow(missing_docs)]
pub(crate) mod reader;
#[allow(missing_docs)]
pub(crate) mod source;
pub(crate) mod step;
#[allow(missing_docs)]
pub(crate) mod syntax;
#[cfg(test)]
mod tests;
mod write;

pub use definition::Flow;
pub use step::{BootBackend, Step};
