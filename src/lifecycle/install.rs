//! `install`, `plan` and `configure`.

use anyhow::{Result, ensure};

use super::admission::{Installer, judge};
use super::apply::{apply, choose, reinstall};
use super::frontend::{Frontend, observe_site, open_site};
use super::outcome::Outcome;
use super::recovery;
use crate::orchestration::prepared::PreparedFlow;
use crate::site::plan::PlanReport;
use crate::site::{DesiredState, Intent, Site};

/// What the operator allows an install that it would otherwise refuse.
#[derive(Clone, Default)]
pub struct Consent {
    /// An older version, or the same version with other content.
    pub allow_downgrade: bool,
    /// The apps whose data is taken as it is found.
    pub adopt: Vec<String>,
}

/// Installs, upgrades or repairs from a trusted installer whose bytes are all verified.
pub fn install(frontend: &dyn Frontend, installer: Installer, consent: &Consent) -> Result<Outcome> {
    ensure!(!installer.is_probe(), "a probe installs nothing");
    let site = open_site(frontend, installer.product())?;
    let interrupted = site.interrupted().is_some();
    let site = recovery::offer(frontend, site)?;
    // Judged again under the lock, so that a key revoked meanwhile is not pinned anew.
    let admission = judge(frontend, installer.archive.clone())?.admission.or(installer.admission);
    let desired = desired_state(&site, &Installer { admission, ..installer }, consent)?;
    apply(frontend, site, desired, interrupted)
}

/// What [`install`] would do, with the site that it would do it to. Nothing is changed.
pub fn plan(frontend: &dyn Frontend, installer: &Installer, consent: &Consent) -> Result<(Site, PlanReport)> {
    let mut site = observe_site(frontend, installer.product())?;
    let desired = desired_state(&site, installer, consent)?;
    plan_for(frontend, &mut site, desired).map(|plan| (site, plan))
}

pub(super) fn plan_for(frontend: &dyn Frontend, site: &mut Site, mut desired: DesiredState) -> Result<PlanReport> {
    let unanswered = choose(frontend, site, &mut desired)?.join(", ");
    let mut plan = PreparedFlow::of_installer(site, desired)?.plan(site)?;
    if !unanswered.is_empty() {
        plan.warnings.push(format!("`install` will ask for these values, unless --set gives them: {unanswered}"));
    }
    Ok(plan.report(frontend.events()))
}

/// Installs the current release again, with new values or settings. The secrets and certificates in `regenerate` are
/// made anew.
pub fn configure(frontend: &dyn Frontend, product: &str, regenerate: &[String]) -> Result<Outcome> {
    let site = recovery::offer(frontend, open_site(frontend, product)?)?;
    let current = site.current()?;
    let desired = DesiredState { regenerate: regenerate.to_vec(), ..reinstall(&site, current, Intent::Configure)? };
    apply(frontend, site, desired, false)
}

pub(super) fn desired_state(site: &Site, installer: &Installer, consent: &Consent) -> Result<DesiredState> {
    let mut desired = DesiredState::of(installer.archive.clone())?;
    site.state().latest().into_iter().for_each(|release| desired.inherit_choices(release));
    (desired.admission, desired.allow_downgrade) = (installer.admission.clone(), consent.allow_downgrade);
    desired.adopt.clone_from(&consent.adopt);
    Ok(desired)
}
