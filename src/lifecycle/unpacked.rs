//! `knarr run`: a flow whose parts were never packed.

use anyhow::Result;

use super::apply::{choose, choose_all};
use super::frontend::{Frontend, observe_site, open_site};
use super::outcome::Installed;
use crate::orchestration::prepared::{self, PreparedFlow};
use crate::orchestration::{Dispatch, Flow};
use crate::site::{DesiredState, transaction};

/// Traces the flow, and changes nothing.
pub fn trace_unpacked(frontend: &dyn Frontend, mut desired: DesiredState, flow: &Flow) -> Result<Vec<Dispatch>> {
    let site = observe_site(frontend, &desired.product.name)?;
    site.state().latest().into_iter().for_each(|release| desired.inherit_choices(release));
    choose(frontend, &site, &mut desired)?;
    prepared::dry_run(&site, desired, flow)
}

/// Carries the flow out. It is the engineer's own, so no approval is asked; `before_change` is told when it starts.
pub fn run_unpacked(
    frontend: &dyn Frontend,
    mut desired: DesiredState,
    flow: Flow,
    before_change: fn() -> Result<()>,
) -> Result<(Vec<Dispatch>, Installed)> {
    let mut site = open_site(frontend, &desired.product.name)?;
    site.state().latest().into_iter().for_each(|release| desired.inherit_choices(release));
    choose_all(frontend, &site, &mut desired)?;
    before_change()?;
    transaction::undo_interrupted(&mut site)?;
    let mut flow = PreparedFlow::new(&site, desired, flow)?;
    let plan = flow.plan(&mut site)?;
    plan.warnings.iter().for_each(|warning| frontend.events().warn(warning));
    let (mut site, applied) = flow.apply(site, Some(&plan));
    applied?;
    Ok((flow.into_trace(), Installed::of(&mut site)?))
}
