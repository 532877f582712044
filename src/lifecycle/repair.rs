//! `install` and `plan` with no file.

use anyhow::{Context, Result};

use super::apply::{apply, reinstall};
use super::frontend::{Frontend, observe_site, open_site};
use super::install::plan_for;
use super::outcome::Outcome;
use super::recovery;
use crate::error::Refused;
use crate::site::plan::PlanReport;
use crate::site::{DesiredState, Intent, Site};

/// Ends what was interrupted, and installs the current release again from the site's own copy of its installer.
pub fn repair(frontend: &dyn Frontend, product: &str) -> Result<Outcome> {
    let site = open_site(frontend, product)?;
    let interrupted = site.interrupted().is_some();
    let site = recovery::offer(frontend, site)?;
    let desired = current_release(&site)?;
    apply(frontend, site, desired, interrupted)
}

/// What [`repair`] would do. Nothing is changed.
pub fn plan_repair(frontend: &dyn Frontend, product: &str) -> Result<PlanReport> {
    let mut site = observe_site(frontend, product)?;
    let desired = current_release(&site)?;
    plan_for(frontend, &mut site, desired)
}

pub(super) fn current_release(site: &Site) -> Result<DesiredState> {
    let product = site.product();
    let not_installed = || Refused::because(format!("{product} is not installed; name an installer: `install FILE`"));
    let current = site.state().current.as_ref().with_context(not_installed)?;
    site.verified_installer(current).with_context(|| {
        format!(
            "cannot repair {product} without a file; bring the installer of {product} {} and run `{product}-ctl install \
             FILE`, which also keeps a new copy",
            current.version
        )
    })?;
    reinstall(site, current, Intent::Install)
}
