//! `rollback`.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::apply::{apply, reinstall};
use super::frontend::{Frontend, open_site};
use super::outcome::Outcome;
use super::recovery;
use crate::error::{Failed, Refused};
use crate::product::ComponentSpec;
use crate::site::{Answers, DesiredState, Intent, Site, certificates, transaction};

/// Returns to the previous release. `restore_data` is what the operator said of the data, if anything.
pub fn rollback(frontend: &dyn Frontend, product: &str, restore_data: Option<bool>) -> Result<Outcome> {
    let site = open_site(frontend, product)?;
    let (before, interrupted) = (site.state().current.clone(), transaction::interrupted_transaction(&site));
    let site = recovery::offer(frontend, site)?;
    // An interrupted rollback that is now finished is the answer, and so is an interrupted upgrade that is now undone.
    let answered = match interrupted {
        Some((Intent::Rollback { .. }, committed)) => committed || site.state().current != before,
        Some((Intent::Install, false)) => site.state().current == before,
        _ => false,
    };
    if let Some(version) = site.state().current.as_ref().filter(|_| answered).map(|current| current.version.clone()) {
        let leftovers = site.leftovers.join("; ");
        ensure!(leftovers.is_empty(), Failed(format!("{product} is back at {version}, except that: {leftovers}")));
        return Ok(Outcome::BackAt(version));
    }
    let desired = previous_release(&site, restore_data)?;
    apply(frontend, site, desired, false)
}

fn previous_release(site: &Site, restore_data: Option<bool>) -> Result<DesiredState> {
    let current = site.current()?;
    let Some(previous) = &site.state().previous else {
        bail!(Refused::because(format!(
            "there is no release before {} to return to; install an older file with --allow-downgrade",
            current.version
        )));
    };
    ensure!(
        restore_data.is_some() || !current.migrated,
        "{0} migrated the data. Give --restore-data to put it back as it was before {0}, losing what was written since, \
         or --keep-data to run {1} on it as it is",
        current.version,
        previous.version
    );
    // With no migration, the data suits both releases.
    let keeps_newer_data = restore_data == Some(false) && current.migrated;
    let intent = Intent::Rollback { restore_data: restore_data == Some(true), keeps_newer_data };
    let mut desired = reinstall(site, previous, intent)?;
    let tied = tied_to_kept_data(site, &desired)?;
    for (name, value) in &current.answers.given {
        if stays(&desired, &current.answers, name, tied.as_ref()) {
            desired.answers.given.insert(name.clone(), value.clone());
            desired.answers.secret.extend(current.answers.secret.get(name).cloned());
        }
    }
    Ok(desired)
}

/// The values of the apps that have no snapshot, and so keep their data. `None` where no data is restored at all.
fn tied_to_kept_data(site: &Site, older: &DesiredState) -> Result<Option<BTreeSet<String>>> {
    let (restored, kept): (Vec<_>, Vec<_>) = site.state().data.iter().partition(|data| data.snapshot.is_some());
    if !older.intent.restores_data() || restored.is_empty() {
        return Ok(None);
    }
    let mut tied = BTreeSet::new();
    for app in kept.iter().filter_map(|data| older.product.apps.get(&data.app)) {
        tied.extend(app.used_names()?);
    }
    Ok(Some(tied))
}

/// Whether one of the `newer` answers outlasts a rollback to `older`.
///
/// A password or a certificate may have been changed because it leaked or expired, so it returns only with the data,
/// which may depend on it. Even then it stays if a `configure` hook can bring the data to it, or if it is `tied` to
/// data that stays.
fn stays(older: &DesiredState, newer: &Answers, name: &str, tied: Option<&BTreeSet<String>>) -> bool {
    if certificates::part_of(newer, name).is_some() || certificates::is_authority(name) {
        // Certificates share an authority, so all of them return or none.
        let returns = tied.is_some_and(|tied| tied.iter().all(|used| certificates::part_of(newer, used).is_none()));
        return !(returns && older.answers.given.contains_key(name));
    }
    if certificates::part_of(&older.answers, name).is_some() {
        // The newer release has no such certificate, and one part alone would not fit the others.
        return false;
    }
    let is_secret = newer.secret.contains(name);
    if !older.product.values.contains_key(name) {
        // A login to a registry or a BMC is no part of the data. Data that stays may need the newer release's secrets.
        let is_login =
            name.strip_suffix(".username").is_some_and(|of| newer.secret.contains(&format!("{of}.password")));
        return is_secret || is_login || Answers::describes_site(&older.product, name);
    }
    let has_hook =
        |app: &ComponentSpec| !app.hooks.configure.is_empty() && app.used_names().is_ok_and(|used| used.contains(name));
    match tied.is_some_and(|tied| !tied.contains(name)) && !older.product.apps.values().any(has_hook) {
        true => is_secret && !older.answers.given.contains_key(name),
        false => newer.is_private(&older.product, name),
    }
}
