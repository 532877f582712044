//! SELinux: giving what Knarr makes the labels that the policy expects. A file that was moved keeps its old one.

use std::path::Path;

use anyhow::{Context, Result};

use crate::layout::Layout;
use crate::process::command;
use crate::system;

/// The type of the files that every container may use.
const CONTAINER_FILE: &str = "container_file_t";

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Enforcing,
    Permissive,
}

pub fn mode() -> Option<Mode> {
    let enforce = std::fs::read_to_string("/sys/fs/selinux/enforce").ok()?;
    Some(if enforce.trim() == "1" { Mode::Enforcing } else { Mode::Permissive })
}

/// A user's own files, and the services that run them, are not confined.
fn applies() -> bool {
    mode().is_some() && system::is_root()
}

/// Labels a tree. Under another root than `/`, it gets the label of the place that it would have in `/`.
pub fn label(layout: &Layout, tree: &Path) -> Result<()> {
    if !applies() {
        return Ok(());
    }
    let labelled = match layout.root().filter(|_| !layout.is_system()).and_then(|root| tree.strip_prefix(root).ok()) {
        Some(place) => {
            let place = Path::new("/").join(place);
            let model = place.ancestors().find(|it| it.exists()).unwrap_or(&place);
            command("chcon").args(["-R", "-h", "--reference"]).arg(model).arg(tree).run()
        }
        None => command("restorecon").arg("-R").arg(tree).run(),
    };
    labelled.map(drop).with_context(|| format!("cannot give {} its SELinux labels", tree.display()))
}

/// For a tree that may be large, and whose new files get the right labels by themselves once its top has one.
pub fn label_if_wrong(layout: &Layout, tree: &Path) -> Result<()> {
    let is_wrong = || anyhow::Ok(!command("restorecon").args(["-n", "-v"]).arg(tree).run()?.is_empty());
    if applies() && layout.is_system() && is_wrong()? { label(layout, tree) } else { Ok(()) }
}

/// The same for a tree that containers mount. A policy that does not know containers needs nothing.
pub fn share_with_containers(tree: &Path) -> Result<()> {
    let context = format!("system_u:object_r:{CONTAINER_FILE}:s0");
    let mut label = [0; 256];
    let length = rustix::fs::getxattr(tree, "security.selinux", &mut label).unwrap_or(0);
    let is_due = applies() && !String::from_utf8_lossy(&label[..length]).contains(CONTAINER_FILE);
    // The kernel takes only a label that the policy has.
    if is_due && std::fs::write("/sys/fs/selinux/context", &context).is_ok() {
        command("chcon").args(["-R", "-h", &context]).arg(tree).run()?;
    }
    Ok(())
}
