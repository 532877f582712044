//! Which of the site's installers a patch applies to.

use std::sync::Arc;

use anyhow::{Context, Result};

use crate::archive::Archive;
use crate::layout::Layout;
use crate::site::Site;
use crate::transit::patch::Patch;

/// The site's own copy of the release that the patch starts from, or else of the installed one.
pub fn patch_base(layout: &Layout, patch: &Patch) -> Result<Arc<Archive>> {
    let site = Site::observe(layout, patch.target().seal().statement.name(), None, Default::default())?;
    let state = site.state();
    let mut kept = [&state.current, &state.previous].into_iter().flatten();
    let base = kept.find(|release| release.installer.as_ref() == Some(&patch.base().digest));
    let base = base.or(state.current.as_ref()).with_context(|| {
        let (to, from) = (crate::transit::title(patch.target()), patch.base().describe());
        format!("this is a patch to {to} from {from}, which this site does not have; name that installer with --base")
    })?;
    site.installer(base)
}
