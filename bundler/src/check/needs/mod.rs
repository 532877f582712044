//! What an app needs from outside its bundle. The site must supply it, unless it is on the build machine alone.

mod carry;
mod places;
mod search;

pub use carry::carry;
pub use search::{Command, find};
