//! What a hardened system asks of a program that installs others. Knarr switches none of it off, and loosens no policy.

pub mod fapolicyd;
pub mod selinux;

use std::path::Path;

use anyhow::Result;

use crate::layout::Layout;

/// Lets the system run a new program, or those in a new folder. It is in its final place.
pub fn admit(layout: &Layout, programs: &Path) -> Result<()> {
    selinux::label(layout, programs).and_then(|()| fapolicyd::trust(programs))
}
