//! The path that install, configure and rollback share: choose, plan, ask, apply.

use anyhow::Result;

use super::frontend::{Frontend, Question};
use super::outcome::{Installed, Outcome};
use crate::error::Refused;
use crate::orchestration::prepared::PreparedFlow;
use crate::site::plan::Action;
use crate::site::{DesiredState, Intent, Release, Site, adoption, certificates, summary};
use crate::state::{audit, pins};

/// The state that installs a release again from the site's own copy of its installer.
pub(super) fn reinstall(site: &Site, release: &Release, intent: Intent) -> Result<DesiredState> {
    let mut desired = DesiredState::of(site.installer(release)?)?;
    desired.inherit_choices(release);
    (desired.intent, desired.signers) = (intent, release.signers.clone());
    Ok(desired)
}

/// Lays the operator's options over the site's earlier choices. Gives the names of the values that have no answer.
pub(super) fn choose(frontend: &dyn Frontend, site: &Site, desired: &mut DesiredState) -> Result<Vec<String>> {
    let options = frontend.options();
    desired.accel = options.accel.unwrap_or(desired.accel);
    desired.manager = options.manager.or(desired.manager);
    let DesiredState { answers, product, regenerate, .. } = desired;
    let taken = answers.take(product, &options.given)?;
    regenerate.iter().try_for_each(|name| answers.regenerate(product, name, &taken))?;
    adoption::inherit_values(site, desired)?;
    let DesiredState { answers, product, .. } = desired;
    let unanswered = answers.complete(product).into_iter().map(|(name, _)| name.clone()).collect();
    certificates::import(answers, product, &taken.certificates)?;
    certificates::complete(answers, product)?;
    Ok(unanswered)
}

/// The same, and has the operator answer those.
pub(super) fn choose_all(frontend: &dyn Frontend, site: &Site, desired: &mut DesiredState) -> Result<()> {
    let unanswered = choose(frontend, site, desired)?;
    let missing: Vec<_> = desired.product.values.iter().filter(|(name, _)| unanswered.contains(name)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    frontend.ask_values(&mut desired.answers, &desired.product, &missing)?;
    certificates::complete(&mut desired.answers, &desired.product)
}

/// Brings a site to the state of an installer. `recovered` says that this run has dealt with an interruption first.
pub(super) fn apply(
    frontend: &dyn Frontend,
    mut site: Site,
    mut desired: DesiredState,
    recovered: bool,
) -> Result<Outcome> {
    choose_all(frontend, &site, &mut desired)?;
    let mut flow = PreparedFlow::of_installer(&site, desired)?;
    let plan = flow.plan(&mut site)?;
    if plan.action == Action::Nothing {
        plan.warnings.iter().for_each(|warning| site.events().warn(warning));
        summary::confirm(&mut site)?;
        let pinned = pin_keys(&mut site, flow.desired())?;
        if !recovered {
            return Ok(Outcome::UpToDate { version: plan.version, pinned });
        }
    } else {
        let report = plan.report(site.events());
        frontend.show_plan(&report);
        Refused::if_any(&report.problems)?;
        frontend.approve(Question::Proceed)?;
        let applied;
        (site, applied) = flow.apply(site, Some(&plan));
        applied?;
    }
    Installed::of(&mut site).map(Outcome::Installed)
}

/// Pins the keys that came with an install that has nothing else to do. Says whether any were new.
fn pin_keys(site: &mut Site, desired: &DesiredState) -> Result<bool> {
    let pinned = pins::load(site.layout())?;
    let Some(admission) = desired.admission.as_ref().filter(|admission| admission.policy != pinned) else {
        return Ok(false);
    };
    site.lock()?;
    pins::save(site.layout(), &admission.policy)?;
    let about = desired.release(site.state(), site.layout())?.audit_record(site.product(), "trust");
    let record = audit::Record { overrides: admission.overrides.clone(), ..about };
    record.append(site.layout(), "ok", "pinned the keys given to `install`")?;
    Ok(true)
}
