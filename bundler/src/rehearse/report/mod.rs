//! The report of a rehearsal, and its forms.

mod file;
mod junit;
mod model;
pub mod text;

pub use file::Destination;
pub use model::{Attempted, Report, SiteReport, Stage, Verdict};
