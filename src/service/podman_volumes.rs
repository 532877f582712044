//! An image's `VOLUME`s under podman: filling their folders, and sparing the anonymous volumes of older definitions.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::account::Account;
use super::instance::Service;
use super::podman;
use crate::system;
use crate::{fsx, process};

/// Makes each volume's folder that is missing, with the content and owner that podman gives a new volume.
pub(super) fn create(service: Service) -> Result<()> {
    let spec = service.spec;
    let mut missing = Vec::new();
    for (path, folder) in spec.volume_folders() {
        // The app may have written here under a release without this volume, and podman would follow a link.
        for step in folder.ancestors().take(2).filter(|step| fsx::exists(step)) {
            let is_folder = fs_err::symlink_metadata(step)?.is_dir();
            ensure!(is_folder, "{} is not a folder, and a volume of the image needs it: move it away", step.display());
        }
        missing.extend((!fsx::exists(folder)).then_some((path, folder)));
    }
    if missing.is_empty() {
        return Ok(());
    }
    podman::end_helper(service)?;
    let helper = podman::helper(service);
    let mut command = process::command("podman");
    command.args(["create", "--pull=never", "--network=host", "--image-volume=bind", "--name", &helper]);
    command.args(Account::of(spec)?.map(|account| format!("--user={}:{}", account.uid, account.gid)));
    command.args(podman::entrypoint(&spec.exec)).arg(spec.image_name()).args(&spec.args).run()?;
    // This fills the volumes, and runs nothing of the image.
    let filled = process::command("podman").args(["init", &helper]).run_isolated().and_then(|()| {
        let mounts = volumes_of(&helper)?;
        missing.into_iter().try_for_each(|(path, folder)| {
            let mount = mounts.iter().find(|mount| mount["Destination"].as_str().map(Path::new) == Some(path));
            let source = mount.and_then(|mount| mount["Source"].as_str());
            copy(source.with_context(|| format!("podman made no volume for {}", path.display()))?, folder)
        })
    });
    filled.and(podman::end_helper(service))
}

fn copy(from: &str, to: &Path) -> Result<()> {
    let (parent, draft) = (to.parent().unwrap_or(to), fsx::draft_of(to));
    fsx::make_dir(parent, 0o755)?;
    fsx::remove(&draft)?;
    let mut cp = process::command(if system::is_root() { "cp" } else { "podman" });
    // A user's containers have files of that user's subordinate ids.
    cp.args(["unshare", "cp"].iter().filter(|_| !system::is_root())).arg("-a").arg(from).arg(&draft).run()?;
    fsx::sync_all_of(parent)?;
    fsx::rename(&draft, to)
}

fn volumes_of(container: &str) -> Result<Vec<Value>> {
    let said =
        process::command("podman").args(["container", "inspect", "--format={{json .Mounts}}", container]).run()?;
    let mounts: Option<Vec<Value>> = serde_json::from_str(&said)?;
    Ok(mounts.into_iter().flatten().filter(|mount| mount["Type"] == "volume").collect())
}

/// The name and the mount point of each volume that podman has made for the service's container.
pub(super) fn anonymous(service: Service) -> Result<Vec<(String, String)>> {
    if !podman::has_container(service.name()) {
        return Ok(Vec::new());
    }
    let pair = |mount: &Value| Some((mount["Name"].as_str()?.to_owned(), mount["Destination"].as_str()?.to_owned()));
    Ok(volumes_of(service.name())?.iter().filter_map(pair).collect())
}

/// Runs `stop`, which would delete the container's anonymous volumes, while a second container holds on to them.
pub(super) fn sparing_anonymous(service: Service, stop: impl FnOnce() -> Result<()>) -> Result<()> {
    let holder = format!("{}-volumes", podman::owner(service));
    // A container that is restarting can go between two questions.
    let volumes = anonymous(service).unwrap_or_default();
    if !volumes.is_empty() && !podman::has_container(&holder) {
        let mut command = process::command("podman");
        command.args(["create", "--pull=never", "--network=none", "--entrypoint=/none", "--name", &holder]);
        command.args(volumes.iter().map(|(name, path)| format!("--volume={name}:{path}")));
        command.arg(service.spec.image_name()).run()?;
    }
    stop()?;
    if podman::has_container(&holder) {
        process::command("podman").args(["rm", &holder]).run()?;
    }
    Ok(())
}
