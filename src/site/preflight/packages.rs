//! What becomes of each carried package, and whether the host can take them. A machine is examined once it is up.

use anyhow::Result;

use crate::install::Payload;
use crate::install::packages::{self, PackageChange, PackagePlan, Selection, Transition, listing};
use crate::product::part;
use crate::runtime::Node;
use crate::site::handle::Site;
use crate::site::plan::{Action, Change, Plan, Resolved};

pub(super) fn check(site: &Site, wanted: &Resolved, plan: &mut Plan) -> Result<()> {
    let (state, desired) = (site.state(), wanted.desired);
    let select = |node: &Node, had| crate::site::packages::wanted(site.product(), desired, node, had);
    let mut changes = Vec::new();

    let had = crate::site::packages::had(site);
    let host = select(&Node::Host, &had)?;
    let due = host.sets.iter().any(|set| set.due);
    let listed = due || !(host.sets.is_empty() || matches!(plan.action, Action::Configure | Action::Repair));
    // Elsewhere than in `/`, an app with packages is refused.
    if listed && site.layout().is_system() && site.store.cluster().is_none() {
        match examine(&desired.payload, &host) {
            Ok(found) => {
                changes.extend(found.changes.into_iter().map(|change| (Node::Host, change)));
                plan.problems.extend(found.problems);
            }
            Err(error) => plan.problems.push(format!("{error:#}")),
        }
        if let Some(holder) = packages::holder()?.filter(|_| due) {
            let limit = packages::wait_limit()?.as_secs();
            plan.warnings.push(format!("the package manager is busy: {holder}; a change waits up to {limit} s for it"));
        }
    }

    let (listing, mut unlisted) = (listing::read(&desired.payload)?, false);
    for (machine, _) in &wanted.machines {
        let node = Node::Machine(machine.name().to_owned());
        let had = if wanted.has_new_system(state, machine) { &[][..] } else { &state.packages };
        for set in select(&node, had)?.sets.iter().filter(|set| set.due) {
            unlisted |= !listing.contains_key(&set.part);
            for package in listing.get(&set.part).into_iter().flatten() {
                let transition = Transition::Offer(package.version.clone());
                let change = (node.clone(), PackageChange { name: package.name.clone(), transition });
                if !changes.contains(&change) {
                    changes.push(change);
                }
            }
        }
    }
    let runs_scripts = unlisted || changes.iter().any(|(_, change)| change.transition.runs_scripts());
    plan.changes.extend(changes.into_iter().map(|(node, change)| Change::Package { node, change }));
    plan.changes.extend(runs_scripts.then_some(Change::PackageScripts));
    Ok(())
}

fn examine(payload: &Payload, selection: &Selection) -> Result<PackagePlan> {
    let folder = tempfile::tempdir()?;
    for set in &selection.sets {
        // An installer of release 1 has no headers, so its whole files are read.
        let headers = Some(part::package_headers(&set.part)).filter(|headers| payload.has(headers));
        let to = folder.path().join(&set.digest);
        if !to.exists() {
            payload.unfold(headers.as_ref().unwrap_or(&set.part), &to, &|_| ())?;
        }
    }
    packages::examine(folder.path(), selection)
}
