//! What Knarr did not make, it never overwrites.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::plan::AppPlan;
use super::target::Target;
use crate::data::is_used;
use crate::fsx;
use crate::service::Account;

/// What the site's state says belongs to an app already.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Owned {
    pub software: bool,
    /// Its service, under this plan's manager.
    pub service: bool,
    /// Its configuration folder, and its links to a machine's data disk. The data itself is claimed, not found here.
    pub folders: bool,
    /// The files that Knarr wrote into its configuration folder.
    pub files: Vec<String>,
    /// Its account, or else the manifest names the account and so allows one that exists.
    pub account: bool,
    /// The operator has told Knarr to take the app over as it is found.
    pub adopts: bool,
}

pub(super) fn find(target: &Target, plan: &AppPlan, owned: &Owned) -> Result<Vec<String>> {
    let (layout, app) = (&target.layout, plan.name());
    let mut problems = Vec::new();
    let mut folders = Vec::new();
    if !owned.software {
        folders.push(layout.software_dir(app));
    }
    if !owned.folders {
        folders.push(layout.config_dir(app));
        let links = target.volume(app).folders().into_iter().filter(|_| target.separate_data);
        folders
            .extend(links.filter(|(seen, real)| !seen.read_link().is_ok_and(|to| to == *real)).map(|(seen, _)| seen));
    }
    let new_files = plan.files.keys().filter(|name| owned.folders && !owned.files.contains(name));
    for file in new_files.map(|name| layout.config_dir(app).join(name)).filter(|file| fsx::exists(file)) {
        problems.push(format!(
            "app {app} brings {}, but Knarr did not write the one that is there: move it away",
            file.display()
        ));
    }
    for folder in folders.iter().filter(|folder| is_used(folder)) {
        let first = fsx::entries(folder).unwrap_or_default().into_iter().next();
        let (folder, such) =
            (folder.display(), first.map(|it| format!(" (such as {})", crate::dir::shown(&it))).unwrap_or_default());
        problems.push(format!(
            "app {app} needs {folder}, which holds something else{such}: move that away, or have the app renamed"
        ));
    }
    if let Some(place) = target.manager(plan).taken(app).filter(|_| !owned.service) {
        problems.push(format!("a service named {app} exists already ({place}): remove it, or have the app renamed"));
    }
    if let Some(user) = plan.service.user.as_deref().filter(|_| !owned.account)
        && Account::lookup(user)?.is_some()
    {
        problems.push(format!(
            "app {app} needs an account of its own, but {user} exists: remove it, or have the manifest name a `user`"
        ));
    }
    Ok(problems)
}
