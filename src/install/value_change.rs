//! The old and the new values of an app, and how its `configure` hook gets them.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::fchown;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::plan::AppPlan;
use super::target::Target;
use super::{account, hook};
use crate::fsx;
use crate::layout::Layout;
use crate::state::schema::{stored_struct, v2};
use crate::text::Bytes;

/// Both maps have the same names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ValueChange {
    pub old: BTreeMap<String, Bytes>,
    pub new: BTreeMap<String, Bytes>,
}

stored_struct!(ValueChange => v2::ValueChange { old, new });

/// The hook's command, and what it is given.
pub(crate) struct Invocation<'a> {
    pub argv: &'a [String],
    pub env: Vec<(String, String)>,
    pub files: BTreeMap<PathBuf, Bytes>,
}

impl ValueChange {
    pub(crate) fn changed_names(&self) -> Vec<String> {
        let differs = |name: &&String| self.old.get(*name) != self.new.get(*name);
        self.new.keys().filter(differs).cloned().collect()
    }

    pub(crate) fn swapped(&self) -> Self {
        Self { old: self.new.clone(), new: self.old.clone() }
    }

    /// For an app whose folders are those of `layout`.
    pub(crate) fn invocation<'a>(&self, plan: &'a AppPlan, layout: &Layout) -> Result<Invocation<'a>> {
        let argv = &plan.configure.as_ref().context("the app has no such hook")?.argv;
        let mut call = Invocation { argv, env: Vec::new(), files: BTreeMap::new() };
        for (side, values) in [("old", &self.old), ("new", &self.new)] {
            let folder = folder(layout, plan.name()).join(side);
            call.env.push((format!("KNARR_{}_VALUES", side.to_uppercase()), folder.display().to_string()));
            call.files.extend(values.iter().map(|(name, content)| (folder.join(name), content.clone())));
        }
        Ok(call)
    }
}

/// It lies in the configuration folder, which a container sees too, and which the app can read but not change.
fn folder(layout: &Layout, app: &str) -> PathBuf {
    layout.config_dir(app).join(".knarr-values")
}

/// Runs the hook on this node, and gives the end of what it printed. The files are there only while it runs.
pub(super) fn run_hook(target: &Target, plan: &AppPlan, change: &ValueChange) -> Result<String> {
    let (Invocation { argv, env, files }, manager) = (change.invocation(plan, &target.layout)?, target.manager(plan));
    // A run that was killed may have left its hook, which must not race with this one.
    hook::end_leftovers(&manager, &plan.service)?;
    let owner = account::of(plan.service.user.as_deref())?.map(|account| (account.uid, account.gid));
    let printed = (files.iter().try_for_each(|(path, content)| write_private(path, content, owner)))
        .and_then(|()| hook::run(&manager, &plan.service, argv, &env, plan.hooks.timeout_secs));
    remove_files(&target.layout, plan.name())?;
    target.flush(plan.name())?;
    printed
}

fn write_private(path: &Path, content: &Bytes, owner: Option<(u32, u32)>) -> Result<()> {
    let (uid, gid) = owner.unzip();
    fsx::replace_with(path, 0o600, |draft| {
        draft.write_all(content.as_ref())?;
        Ok(fchown(draft, uid, gid)?)
    })
}

pub(super) fn remove_files(layout: &Layout, app: &str) -> Result<()> {
    fsx::remove(&folder(layout, app))
}
