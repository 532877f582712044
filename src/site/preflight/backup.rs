//! Whether a release can take a backup, and what restoring it means.

use super::data::SnapshotSize;
use crate::backup::Backup;
use crate::site::answers::Answers;
use crate::site::handle::Site;
use crate::site::plan::{Change, Plan, Resolved};
use crate::state::pins;

/// Gives the room that the backup's data takes.
pub(super) fn check(site: &mut Site, wanted: &Resolved, backup: &Backup, plan: &mut Plan) -> Vec<SnapshotSize> {
    let (contents, product) = (&backup.contents, &wanted.desired.product);
    let (old, new) = (&contents.version, &product.version);
    if old.cmp_precedence(new).is_gt() {
        plan.problems
            .push(format!("the backup is of {old}, which is newer than {new}: restore it with {old} or later"));
    }
    if let Some(oldest) = product.required_before(old) {
        plan.problems.push(format!(
            "{new} upgrades only from {oldest} or later, and the backup is of {old}: restore it with {oldest} first"
        ));
    }
    let (restored, others): (Vec<_>, Vec<_>) = wanted.apps.iter().partition(|app| contents.app(app.name()).is_some());
    for app in restored.iter().filter(|app| !site.storage(&app.node, app.name()).has_snapshots()) {
        plan.problems.push(format!("the data of {} cannot be restored into a cluster", app.name()));
    }
    let replaces = restored.iter().any(|app| site.state().data(&app.node, app.name()).is_some());
    let apps = restored.iter().map(|app| app.name().to_owned()).collect();
    plan.changes.insert(0, Change::RestoreBackup { version: old.clone(), time: contents.time.clone(), apps, replaces });
    let pinned = pins::load(site.layout()).unwrap_or_default();
    let keys = wanted.desired.admission.iter().flat_map(|admission| admission.policy.keys());
    plan.changes
        .extend(keys.filter(|key| !pinned.keys().contains(key)).map(|key| Change::TrustKey(key.fingerprint.clone())));

    for app in others {
        let has_data = site.state().data(&app.node, app.name()).is_some();
        let fate = if has_data { "keeps what it has" } else { "starts afresh" };
        plan.warnings.push(format!("the backup has no data of {}, which {fate}", app.name()));
    }
    let earlier = site.state().latest().map(|release| &release.answers.given);
    for (name, text) in contents.answers.iter().filter(|(name, _)| Answers::is_override(product, name)) {
        if !text.as_ref().is_empty() && earlier.and_then(|given| given.get(name)) != Some(text) {
            plan.warnings.push(format!("the backup brings {name}, which can give containers any path of their host"));
        }
    }
    let unused = contents.apps.iter().filter(|app| !restored.iter().any(|it| it.name() == app.name));
    plan.warnings.extend(unused.map(|app| format!("{new} has no app {}, so its data is not restored", app.name)));
    plan.warnings.extend(contents.left_out.iter().map(|it| format!("not in the backup: {it}")));
    restored.iter().map(|app| (app.node.clone(), (backup.bytes(app.name()), 0))).collect()
}
