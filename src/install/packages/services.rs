//! Keeping Debian's packages from starting their own services.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::fsx;

const POLICY: &str = "/usr/sbin/policy-rc.d";
const POLICY_SAVED: &str = "/usr/sbin/policy-rc.d.before-knarr";
const POLICY_SCRIPT: &str = "#!/bin/sh\n# Knarr is installing packages: start none of their services.\nexit 101\n";
/// Debian's PostgreSQL asks no policy before it makes a cluster on the system disk; it reads this folder.
const NO_CLUSTER: &str = "/etc/postgresql-common/createcluster.d/knarr.conf";

/// Runs `install` so that no service starts, now or at the next boot. Services that were enabled stay so.
pub(super) fn without_services(install: impl FnOnce() -> Result<()>) -> Result<()> {
    let (policy, saved) = (Path::new(POLICY), Path::new(POLICY_SAVED));
    if fsx::exists(policy) && !has_our_policy() {
        fsx::rename(policy, saved)?;
    }
    fsx::write(policy, 0o755, POLICY_SCRIPT)?;
    fsx::write(NO_CLUSTER.as_ref(), 0o644, "create_main_cluster = false\n")?;
    let before = boot_links()?;

    let installed = install();

    for link in boot_links()?.iter().filter(|link| !before.contains(link)) {
        fsx::remove(link)?;
    }
    allow_services()?;
    installed
}

fn has_our_policy() -> bool {
    std::fs::read(POLICY).is_ok_and(|script| script == POLICY_SCRIPT.as_bytes())
}

/// Takes the policy away again, which would keep every later package from starting.
pub(super) fn allow_services() -> Result<()> {
    let (policy, saved, no_cluster) = (Path::new(POLICY), Path::new(POLICY_SAVED), Path::new(NO_CLUSTER));
    if fsx::exists(no_cluster) {
        fsx::remove(no_cluster)?;
        no_cluster.ancestors().skip(1).take(2).for_each(fsx::remove_if_empty);
    }
    if fsx::exists(saved) {
        fsx::rename(saved, policy)?;
    } else if has_our_policy() {
        fsx::remove(policy)?;
    }
    Ok(())
}

/// The links by which systemd and SysV start services at boot.
fn boot_links() -> Result<Vec<PathBuf>> {
    let wants = ["multi-user", "sockets", "timers"].map(|target| format!("/etc/systemd/system/{target}.target.wants"));
    let folders = wants.into_iter().chain((2..=5).map(|level| format!("/etc/rc{level}.d")));
    Ok(folders.map(|folder| fsx::entries(folder.as_ref())).collect::<Result<Vec<_>>>()?.concat())
}
