//! Whether a node has what an app needs from outside its bundle.

use anyhow::Result;

use super::desired::DesiredState;
use super::handle::Site;
use crate::install::Op;
use crate::install::needs::{Need, When};
use crate::machine::Findings;
use crate::runtime::{self, App};

/// How many needs that may not matter a warning names.
const SHOWN: usize = 5;

/// What the app cannot start without is a problem, as is what the `hooks` need that are due. The rest is a warning.
pub(super) fn check(site: &mut Site, desired: &DesiredState, app: &App, hooks: &[When]) -> Result<Findings> {
    let (node, name, mut found) = (&app.node, app.name(), Findings::default());
    let mut wanted = desired.payload.needs_of(name)?;
    // The runtime's own preflight looks for the host's program.
    wanted.retain(|need| !(node.is_host() && need.name == app.plan.service.exec));
    // An image brings its own system.
    if wanted.is_empty() || !runtime::class_of(app).uses_node || app.plan.service.image.is_some() {
        return Ok(found);
    }
    let unmet: Vec<Need> = site.executor(node).call(Op::UnmetNeeds(app.plan.clone(), wanted))?;
    let (required, optional): (Vec<_>, Vec<_>) =
        unmet.iter().partition(|need| need.when == When::Always || hooks.contains(&need.when));
    for need in required {
        found.problems.push(format!("app {name} needs {need}, which {node} lacks: install it, or have it carried"));
    }
    if !optional.is_empty() {
        let mut list = Vec::from_iter(optional.iter().take(SHOWN).map(ToString::to_string)).join(", ");
        if optional.len() > SHOWN {
            list += &format!(", and {} more of those that `inspect` lists", optional.len() - SHOWN);
        }
        found.warnings.push(format!("{node} lacks what app {name} may need: {list}"));
    }
    Ok(found)
}
