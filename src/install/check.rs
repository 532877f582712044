//! The `check` hook. It gets the new release and a folder of the new files, while the live ones are untouched.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::plan::AppPlan;
use super::target::Target;
use super::{account, config, hook, tree};
use crate::fsx;
use crate::layout::Layout;
use crate::service::ServiceSpec;
use crate::sha256::Sha256;

/// One run of the hook.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Check {
    /// The new plan, resolved for the [staged](Layout::staged) layout.
    pub staged: AppPlan,
    /// The plan whose files are live. With none, the app has no folders yet.
    pub live: Option<AppPlan>,
    /// The files that the change replaces or removes, edited or not.
    pub replaced: Vec<String>,
}

impl Check {
    /// Gives the end of what the hook printed.
    pub(super) fn run(&self, target: &Target) -> Result<String> {
        let (plan, layout) = (&self.staged, target.layout.staged(&self.staged.release));
        let account = account::of(plan.service.user.as_deref())?;
        if self.live.is_none() {
            tree::make_folders(target, plan, account.as_ref())?;
        }
        discard(&target.layout, plan.name())?;
        fsx::make_dir(layout.config_home(), 0o755)?;
        config::write(&layout, plan, account.as_ref())?;
        self.link_what_stays(&target.layout, &layout.config_dir(plan.name()))?;
        let (manager, service) = (target.manager(plan), self.service(&target.layout));
        let printed = hook::run(&manager, &service, &plan.hooks.check, &[], plan.hooks.timeout_secs);
        manager.forget_secrets(&service)?;
        discard(&target.layout, plan.name())?;
        printed
    }

    /// The app will also find the edits that are kept, and the files that the site has added.
    fn link_what_stays(&self, layout: &Layout, staged: &Path) -> Result<()> {
        let folder = layout.config_dir(self.staged.name());
        let Some(live) = self.live.as_ref().filter(|_| folder.is_dir()) else { return Ok(()) };
        let edits = config::edits(layout, live)?;
        for entry in walkdir::WalkDir::new(&folder).min_depth(1) {
            let entry = entry?;
            let relative = entry.path().strip_prefix(&folder)?;
            let (name, link) = (relative.to_string_lossy().into_owned(), staged.join(relative));
            let stays = !live.files.contains_key(&name) || edits.iter().any(|edit| edit.name == name);
            if stays && !entry.file_type().is_dir() && !self.replaced.contains(&name) {
                link.parent().into_iter().try_for_each(|parent| fsx::make_dir(parent, 0o755))?;
                fsx::link(&link, entry.path())?;
            }
        }
        Ok(())
    }

    /// Under podman, the hook has a container and secrets apart from those of the app that runs.
    fn service(&self, layout: &Layout) -> ServiceSpec {
        let mut service = self.staged.service.clone();
        if self.staged.manager.runs_podman() {
            service.readable.extend(Some(layout.config_dir(&service.name)).filter(|live| live.is_dir()));
            service.volumes.values_mut().for_each(|folder| drop(folder.take_if(|folder| !folder.is_dir())));
            service.name = format!("check-{}", hex::encode(&Sha256::digest(&service.name)[..8]));
        }
        service
    }
}

/// Removes the files of a check, which hold secrets.
pub(super) fn discard(layout: &Layout, app: &str) -> Result<()> {
    let staged = layout.staged("");
    if staged.config_home().exists() {
        fsx::remove(&staged.config_dir(app))?;
        fsx::remove_if_empty(staged.config_home());
    }
    Ok(())
}
