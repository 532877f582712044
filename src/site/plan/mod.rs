//! The plan: what a desired state would change on a site. Nothing here reads or writes anything.

mod diff;
mod model;
mod render;

pub(crate) use diff::{Resolved, action, diff};
pub use model::{Action, Change, EditFate, Plan};
pub use render::PlanReport;
