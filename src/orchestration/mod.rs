//! The flow engine.

mod flow;

pub use flow::{BootBackend, Flow, Step};
#[doc(hidden)]
pub use flow::{WrittenStep, reader, syntax};
