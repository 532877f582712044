//! What apps need from outside their bundles. The bundler finds it, and each node looks for it.

mod list;
mod lookup;

pub use list::{Kind, Need, Needs, When, describe, read};
pub(super) use lookup::unmet;
