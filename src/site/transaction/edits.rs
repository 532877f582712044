//! The operator's edits of configuration files. One that cannot stay in place is saved beside it, and an undo puts it back.

use anyhow::Result;

use crate::install::{AppPlan, Op, Save};
use crate::runtime::{self, App, Node};
use crate::site::handle::Site;
use crate::site::journal::Entry;

/// Saves the edits of the files that differ between two definitions of an app, of which either may be none. With
/// `begun`, an earlier run may have written the new files.
pub(super) fn save(
    site: &mut Site,
    node: &Node,
    old: Option<&AppPlan>,
    new: Option<&AppPlan>,
    begun: bool,
) -> Result<()> {
    if old.into_iter().chain(new).all(|plan| plan.files.is_empty()) {
        return Ok(());
    }
    let (old, new) = (old.cloned().map(Box::new), new.cloned().map(Box::new));
    for save in site.executor(node).call::<Vec<Save>>(Op::EditsToSave { old, new, begun })? {
        let Save { path, saved_as, .. } = save.clone();
        let notice = format!("on {node}, the edited {} is saved as {}", path.display(), saved_as.display());
        // An uninstall only goes forward.
        if site.state().pending.is_some() {
            site.journal.push(Entry::SaveEdit { node: node.clone(), path, saved_as })?;
        }
        site.executor(node).call::<()>(Op::SaveEdit(save))?;
        site.events().warn(notice);
    }
    Ok(())
}

/// Removes an app for good. Its edits are saved, which leaves their names free for a later install.
pub(super) fn remove_app(site: &mut Site, app: &App) -> Result<()> {
    site.runtime(app).remove()?;
    if runtime::class_of(app).uses_node { save(site, &app.node, Some(&app.plan), None, false) } else { Ok(()) }
}

/// Before an uninstall discards the systems of the site's own machines: copies their edits to their data disks.
/// That boots a stopped machine. One that does not answer is no reason to keep the product.
pub(super) fn stash_all(site: &mut Site) {
    for App { node, plan } in site.state().apps.clone().into_iter().filter(|app| !app.plan.files.is_empty()) {
        if !site.machine_of(&node).is_some_and(|machine| machine.is_owned() && machine.exists(&site.host)) {
            continue;
        }
        let name = plan.name().to_owned();
        if let Err(error) = site.executor(&node).call::<()>(Op::StashEdits(plan)) {
            site.events().warn(format!("any edits of the configuration of {name} go with {node}: {error:#}"));
        }
    }
}
