//! The order in which a plan is put together.

use std::collections::BTreeSet;

use anyhow::Result;

use super::resolve::resolve;
use super::{
    apps, backup, data, drift, edits, hardening, host, machines, packages, ports, resources, room, stand_in, version,
};
use crate::fsx;
use crate::install::Variables;
use crate::site::certificates::{self, Certificate};
use crate::site::control_program::ControlProgram;
use crate::site::desired::DesiredState;
use crate::site::handle::Site;
use crate::site::plan::{self, Action, Change, Plan, Resolved, Scope};
use crate::site::release_notes::ReleaseNotes;

/// The plan that leads to `desired`, with all that stands in its way.
pub(crate) fn make_plan(site: &mut Site, desired: &DesiredState, names: &Variables) -> Result<Plan> {
    site.incoming = desired.payload.clone();
    let mut wanted = resolve(site, desired, &names.lenient())?;
    let action = if desired.backup.is_some() { Action::Restore } else { plan::action(site.state(), &wanted.release) };
    let repairs = if action == Action::Repair { drift::repairs(site) } else { Vec::new() };
    drift::find_troubles(site, &mut wanted, (action == Action::Repair).then_some(&repairs));
    let new_installer = desired.payload.archive().filter(|_| site.state().is_new_release(&wanted.release));
    let mut plan = Plan {
        product: site.product().to_owned(),
        version: wanted.release.version.clone(),
        installed: site.state().current.as_ref().map(|current| current.version.clone()),
        action,
        scope: Scope::of(site.state(), &wanted),
        changes: Vec::from_iter(site.interrupted().map(Change::Recover)),
        warnings: certificates::describe_all(&desired.answers)?.iter().filter_map(Certificate::warning).collect(),
        problems: Vec::new(),
        hardening: Vec::new(),
        overrides: desired.admission.iter().flat_map(|admission| admission.overrides.clone()).collect(),
        notes: new_installer.map(|archive| ReleaseNotes::of(archive)).transpose()?.flatten(),
    };
    check_registry(desired, &mut plan);
    if plan.action == Action::Repair {
        plan.changes.extend(plan::pause(site.state(), &plan.scope).into_iter().chain(repairs));
    } else {
        plan.changes.extend(plan::diff(site.state(), &wanted, &plan.scope)?);
    }
    plan.changes.extend(plan::hook_runs(site.state(), &wanted, &plan.scope));
    hardening::check(site, &wanted, &mut plan);
    let mut snapshots = data::check(site, &wanted, &mut plan)?;
    snapshots.extend(desired.backup.iter().flat_map(|it| backup::check(site, &wanted, it, &mut plan)));
    if plan.action == Action::Repair {
        if plan.changes.is_empty() && plan.problems.is_empty() {
            plan.action = Action::Nothing;
            edits::check(site, &wanted, &mut plan);
            return Ok(plan);
        }
        plan.changes.extend(drift::outdated_machines(site, &wanted));
    }
    edits::check(site, &wanted, &mut plan);
    check(site, &wanted, &names.lenient(), &snapshots, &mut plan)?;
    for list in [&mut plan.problems, &mut plan.warnings] {
        let mut seen = BTreeSet::new();
        list.retain(|line| seen.insert(line.clone()));
    }
    Ok(plan)
}

/// The scope of an interrupted transaction that is resumed.
pub(crate) fn resumed_scope(site: &Site, desired: &DesiredState, names: &Variables) -> Result<Scope> {
    Ok(Scope::of(site.state(), &resolve(site, desired, &names.lenient())?))
}

fn check(
    site: &mut Site,
    wanted: &Resolved,
    names: &Variables,
    snapshots: &[data::SnapshotSize],
    plan: &mut Plan,
) -> Result<()> {
    // While a change is half made, its own files and ports look like someone else's.
    let clean = site.is_clean();
    version::check(site, wanted, plan)?;
    plan.problems.extend(host::unmet(&wanted.desired.product.requires));
    resources::check(site, wanted, plan);
    room::check(site, wanted, snapshots, plan)?;
    machines::check(site, wanted, clean, plan)?;
    stand_in::check(site, wanted, plan)?;
    apps::check(site, wanted, clean, plan)?;
    packages::check(site, wanted, plan)?;
    if clean {
        plan.add(ports::check(site, wanted, names)?);
        let control = ControlProgram(&site.host).path();
        let ours = site.state().current.is_some() || site.store.was_in_cluster();
        if site.host.stub.is_some() && !ours && fsx::exists(&control) {
            plan.problems.push(format!("{} exists, and Knarr did not put it there: move it away", control.display()));
        }
    }
    Ok(())
}

/// Adds what would be pushed to the site's registry, or why it cannot be.
fn check_registry(desired: &DesiredState, plan: &mut Plan) {
    let Some(address) = desired.declared.registry() else { return };
    match desired.images().pending(address) {
        Ok(pushes) => plan.changes.extend(pushes.into_iter().map(Change::PushImage)),
        Err(error) => plan.problems.push(format!("{error:#}")),
    }
    if desired.images().settings().is_ok_and(|settings| settings.plain_http) {
        plan.warnings.push(format!("registry.plain_http: all that goes to {} can be read on the way", address.host));
    }
}
