//! What apps need from outside their bundles. The bundler finds it, and each node looks for it.

mod list;
mod lookup;

pub(super) use list::from_sbom;
pub use list::{Kind, Need, Needs, When, describe};
pub use lookup::SystemLibraries;
pub(super) use lookup::unmet;
