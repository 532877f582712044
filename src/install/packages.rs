//! Carried `.deb` and `.rpm` files, installed with no network and without their own services.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::fsx;
use crate::layout::Layout;
use crate::process::{self, command};

const POLICY: &str = "/usr/sbin/policy-rc.d";
const POLICY_SAVED: &str = "/usr/sbin/policy-rc.d.before-knarr";
const POLICY_SCRIPT: &str = "#!/bin/sh\n# Knarr is installing packages: start none of their services.\nexit 101\n";
/// Debian's PostgreSQL asks no policy before it makes a cluster on the system disk; it reads this folder.
const NO_CLUSTER: &str = "/etc/postgresql-common/createcluster.d/knarr.conf";

pub(super) fn install(layout: &Layout, unfold: &dyn Fn(&Path) -> Result<()>) -> Result<()> {
    let folder = folder(layout);
    fsx::remove(&folder)?;
    let installed = unfold(&folder).and_then(|()| {
        let files = fsx::entries(&folder)?;
        let (debs, rpms): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| file.extension() == Some("deb".as_ref()));
        if !debs.is_empty() {
            without_services(|| install_debs(&debs))?;
        }
        if !rpms.is_empty() {
            command("rpm").args(["--upgrade", "--replacepkgs", "--oldpackage"]).args(rpms).run()?;
        }
        Ok(())
    });
    fsx::remove(&folder)?;
    rustix::fs::sync();
    installed.context("cannot install the carried packages")
}

/// Removes what an `install` that was cut short has left. Its policy would keep every later package from starting.
pub(super) fn tidy(layout: &Layout) -> Result<()> {
    fsx::remove(&folder(layout))?;
    allow_services()
}

fn folder(layout: &Layout) -> PathBuf {
    layout.state_dir().join("packages")
}

fn install_debs(files: &[PathBuf]) -> Result<()> {
    let dpkg = |arguments: &[&str], files: &[PathBuf]| {
        let mut dpkg = command("dpkg");
        dpkg.env("DEBIAN_FRONTEND", "noninteractive").env("PATH", process::SYSTEM_PATH).env("LC_ALL", "C.UTF-8");
        dpkg.args(["--force-confdef", "--force-confold"]).args(arguments).args(files).run()
    };
    // Finishes what a power cut left. What still lacks a dependency may get it below.
    let _ = dpkg(&["--configure", "--pending"], &[]);
    // dpkg does not order files by Pre-Depends: each round configures what the next one needs.
    let (mut last_error, mut rounds) = (String::new(), 0..files.len());
    loop {
        match dpkg(&["--install", "--skip-same-version"], files).and_then(|_| dpkg(&["--configure", "--pending"], &[]))
        {
            Ok(_) => return Ok(()),
            Err(error) if error.to_string() == last_error || rounds.next().is_none() => return Err(error),
            Err(error) => last_error = error.to_string(),
        }
    }
}

/// Runs `install` so that no service starts, now or at the next boot. Services that were enabled stay so.
fn without_services(install: impl FnOnce() -> Result<()>) -> Result<()> {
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

fn allow_services() -> Result<()> {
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

pub(super) fn missing(names: &[String]) -> Result<Vec<String>> {
    let installed = if process::find("dpkg-query").is_some() {
        let all = command("dpkg-query")
            .args(["--show", "--showformat=${db:Status-Status} ${Package} ${Provides}\n"])
            .run()?;
        all.lines().filter_map(|line| line.strip_prefix("installed ")).collect::<Vec<_>>().join(" ")
    } else if process::find("rpm").is_some() {
        command("rpm").args(["--query", "--all", "--queryformat", "[%{PROVIDENAME} ]"]).run()?
    } else {
        command("apk").arg("info").run()?
    };
    let installed: Vec<&str> = installed.split([' ', ',', '\n']).collect();
    Ok(names.iter().filter(|name| !installed.contains(&name.as_str())).cloned().collect())
}
