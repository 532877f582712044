//! The plan: what a desired state would change on a site. Nothing here reads or writes anything.

mod configure;
mod decision;
mod diff;
mod hook_runs;
mod model;
mod render;
mod scope;
#[cfg(test)]
mod tests;
mod wanted;

pub(crate) use configure::value_change;
pub(crate) use decision::AppAction;
pub(crate) use diff::{action, diff, pause};
pub(crate) use hook_runs::hook_runs;
pub use model::{Action, Change, EditFate, Plan};
pub use render::PlanReport;
pub(crate) use scope::Scope;
pub(crate) use wanted::Resolved;
