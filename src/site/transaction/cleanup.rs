//! After a commit or an undoing: all that the state no longer names is deleted.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::quiesce::ADOPTED_TAG;
use super::{configure, modules};
use crate::hardening::fapolicyd;
use crate::runtime::Node;
use crate::sandbox::Sandbox;
use crate::service::logs;
use crate::site::control_program::ControlProgram;
use crate::site::firewall;
use crate::site::handle::Site;
use crate::site::release::Interrupted;
use crate::site::state::State;
use crate::site::summary;
use crate::site::volumes::located;
use crate::state::pins;
use crate::{fsx, machine};

/// Brings all that follows from the committed state into line with it, and closes the journal.
pub(super) fn clean_up(site: &mut Site) -> Result<()> {
    rotate_keys(site)?;
    for data in site.state().data.clone() {
        if site.is_up(&data.node) {
            prune_app(site, &data.node, &data.app)?;
        }
    }
    let machines = site.state().machines.keys().cloned().map(Node::Machine);
    for node in Vec::from_iter([Node::Host].into_iter().chain(machines).filter(|node| site.is_up(node))) {
        firewall::reconcile(site, &node);
    }
    for name in &site.state().disks {
        machine::prune(&site.host, name, site.state().machines.get(name), None)?;
    }
    prune_copies(site)?;
    configure::forget(site)?;
    Sandbox::remove(&site.trial_folder())?;
    logs::remove_unused_writer(site.layout())?;

    let control = ControlProgram(&site.host);
    fsx::remove(&fsx::draft_of(&control.path()))?;
    if site.state().current.is_none() {
        control.discard_backup()?;
        fsx::remove(&control.path())?;
    } else {
        if site.journal.is_open() && !site.journal.is_undoing() {
            control.keep_if_newer(|| stub_of_upgrade(site))?;
        }
        control.restore_if_missing()?;
    }
    let last_failure = site.last_failure_path();
    if site.state().latest().is_none() && !matches!(site.interrupted(), Some(Interrupted::Uninstall { .. })) {
        site.store.remove_files()?;
        fsx::remove(&last_failure)?;
    }
    for document in [site.store.file(), last_failure, pins::path(site.layout())] {
        fsx::remove(&fsx::draft_of(&document))?;
    }
    summary::publish(site)?;
    site.journal.close()?;
    summary::confirm(site)?;
    // Only now, since the program from before the transaction may be too old to read its journal.
    ControlProgram(&site.host).restore_backup()?;
    fapolicyd::forget_removed()?;
    site.host.folder().ancestors().take(2).for_each(fsx::remove_if_empty);
    // A journal that came back after a power cut would make a finished change look interrupted.
    fsx::sync_all_if_exists(&site.layout().state_dir())
}

/// The stub of the installed release, if the last transaction brought that and did not lead to an older version.
fn stub_of_upgrade(site: &Site) -> Option<Vec<u8>> {
    let State { current: Some(current), previous: Some(previous), generation, .. } = site.state() else { return None };
    let upgraded = current.since == *generation && current.version.cmp_precedence(&previous.version).is_ge();
    site.installer(current).ok().filter(|_| upgraded)?.stub().ok()
}

/// Removes the releases and snapshots of an app that the state does not name.
pub(super) fn prune_app(site: &mut Site, node: &Node, app: &str) -> Result<()> {
    let state = site.state();
    let release = state.app(node, app).map(|app| app.plan.release.clone());
    // While a transaction is undone, its own snapshots are still needed.
    let own = [state.generation + 1, ADOPTED_TAG].into_iter().filter(|_| state.pending.is_some());
    let snapshots = state.data(node, app).map(|data| (data.volume.clone(), own.chain(data.snapshot).collect()));
    let left_over = site.storage(node, app).prune(release, snapshots)?;
    left_over.iter().for_each(|what| site.events().warn(located(node, what)));
    Ok(())
}

/// Removes the site's copies of the installers and modules that the state does not name.
fn prune_copies(site: &Site) -> Result<()> {
    let state = site.state();
    let installers = [&state.current, &state.previous].into_iter().flatten().flat_map(|release| &release.installer);
    let mut needed: Vec<_> = installers.map(|digest| site.installer_path(digest)).collect();
    needed.extend(state.modules.iter().map(|applied| modules::code_path(site, &applied.code)));
    [site.installer_path(""), modules::code_path(site, "")].iter().try_for_each(|folder| remove_copies(folder, &needed))
}

/// Removes the files in a folder that are named by their SHA-256, but for those that are `needed`.
pub(super) fn remove_copies(folder: &Path, needed: &[PathBuf]) -> Result<()> {
    let is_copy = |file: &&PathBuf| hex::decode(fsx::id_of(file)).is_ok_and(|digest| digest.len() == 32);
    let files = fsx::entries(folder)?;
    files.iter().filter(is_copy).filter(|file| !needed.contains(file)).try_for_each(|file| fsx::remove(file))?;
    fsx::remove_if_empty(folder);
    Ok(())
}

/// Pins and revokes the keys that the committed release names.
fn rotate_keys(site: &mut Site) -> Result<()> {
    let Some(changes) = site.state().key_changes.as_ref().filter(|changes| **changes != Default::default()) else {
        return Ok(());
    };
    let mut policy = pins::load(site.layout())?;
    policy.rotate(&changes.introduce, &changes.retire)?;
    pins::save(site.layout(), &policy)?;
    if let Some(current) = &site.state().current {
        let keys = policy.keys().iter().map(|key| key.fingerprint.as_str()).collect::<Vec<_>>().join(", ");
        let detail = format!("the release changed the trusted keys; they are now {keys}");
        current.audit_record(site.product(), "trust").append(site.layout(), "ok", &detail)?;
    }
    site.store.update(|state| state.key_changes = None)
}
