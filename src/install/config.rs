//! An app's configuration files.

use std::path::PathBuf;

use anyhow::Result;
use fs_err::os::unix::fs::chown;

use super::plan::AppPlan;
use crate::fsx;
use crate::layout::Layout;
use crate::service::Account;

pub(super) fn write(layout: &Layout, plan: &AppPlan, account: Option<&Account>) -> Result<()> {
    let config = layout.config_dir(plan.name());
    fsx::make_dir(&config, 0o750)?;
    chown(&config, None, account.map(|account| account.gid))?;
    for (name, file) in &plan.files {
        let path = config.join(name);
        fsx::write(&path, if file.secret { 0o600 } else { 0o644 }, &file.content)?;
        if let Some(account) = account.filter(|_| file.secret) {
            chown(&path, Some(account.uid), Some(account.gid))?;
        }
    }
    Ok(())
}

/// Removes the files that Knarr wrote, and the folders that this leaves empty.
pub(super) fn remove(layout: &Layout, plan: &AppPlan) -> Result<()> {
    let config = layout.config_dir(plan.name());
    for path in plan.files.keys().map(|name| config.join(name)) {
        fsx::remove(&path)?;
        fsx::remove(&fsx::draft_of(&path))?;
        path.ancestors().skip(1).take_while(|folder| folder.starts_with(&config)).for_each(fsx::remove_if_empty);
    }
    fsx::remove_if_empty(&config);
    Ok(())
}

/// The first file that is not as the plan has it.
pub(super) fn changed(layout: &Layout, plan: &AppPlan) -> Option<PathBuf> {
    let mut files = plan.files.iter().map(|(name, file)| (layout.config_dir(plan.name()).join(name), file));
    files.find(|(path, file)| !std::fs::read(path).is_ok_and(|is| is == file.content.as_ref())).map(|(path, _)| path)
}
