//! Whether an installer may take the place of what the site has: its architecture, its keys and its version.

use std::cmp::Ordering;

use anyhow::Result;

use crate::site::handle::Site;
use crate::site::plan::{Plan, Resolved};
use crate::site::release::Intent;
use crate::state::pins;

pub(super) fn check(site: &Site, Resolved { desired, release, .. }: &Resolved, plan: &mut Plan) -> Result<()> {
    let Some(archive) = desired.payload.archive().filter(|_| desired.intent == Intent::Install) else { return Ok(()) };
    let (target, host) = (archive.seal().statement.target(), format!("{}-linux", std::env::consts::ARCH));
    if target != host {
        plan.problems
            .push(format!("this installer is for {target}, but the host is {host}: ask for one built for {host}"));
    }
    let admitted = desired.admission.as_ref().map(|admission| admission.policy.clone());
    let mut pins = admitted.map_or_else(|| pins::load(site.layout()), Ok)?;
    if let Err(error) = pins.rotate(&desired.product.keys.introduce, &desired.product.keys.retire) {
        plan.problems.push(format!("the release's key changes cannot be made: {error}"));
    }
    let Some(latest) = site.state().latest() else { return Ok(()) };
    let (new, old) = (&release.version, &latest.version);
    if let Some(oldest) = desired.product.required_before(old) {
        plan.problems.push(format!(
            "{new} upgrades only from {oldest} or later, and this site has {old}: install {oldest} first"
        ));
    }
    let objection = match new.cmp_precedence(old) {
        Ordering::Less => format!("{new} is older than {old}, which this site has"),
        Ordering::Equal if new != old => format!("{new} counts as the same version as {old}, which this site has"),
        Ordering::Equal if release.payload != latest.payload => {
            format!("this site has {old} too, but with other content")
        }
        _ => return Ok(()),
    };
    if desired.allow_downgrade {
        plan.overrides.push(format!("--allow-downgrade: {objection}"));
    } else {
        plan.problems.push(format!("{objection}: if you mean to install this file, add --allow-downgrade"));
    }
    Ok(())
}
