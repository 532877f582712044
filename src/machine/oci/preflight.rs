//! What stands in the way of running a container machine on this host.

use super::container::{podman, succeeds};
use super::definition::Oci;
use crate::machine::config::MachineConfig;
use crate::machine::folder;
use crate::machine::host::Host;
use crate::machine::provider::{Findings, History};
use crate::system;
use crate::{data, fsx, process};

const BOOT_LINK: &str = "/etc/systemd/system/default.target.wants/podman-restart.service";

pub(super) fn check(oci: &Oci, host: &Host, config: &MachineConfig, history: History) -> Findings {
    let (name, folder, mut found) = (&oci.name, host.machine_folder(&oci.name), Findings::default());
    let mut problem = |problem| found.problems.push(problem);
    if process::find("podman").is_none() {
        problem(format!("machine {name} needs podman, which is not on PATH: install the package podman"));
    } else if let Err(error) = podman(["ps", "--quiet"]).run() {
        problem(format!("machine {name} needs podman, but {error:#}: mend that"));
    } else if let Some(network) = oci.settings.own("network").filter(|it| !succeeds(["network", "exists", it])) {
        problem(format!(
            "machine {name} joins the network {network}, which podman lacks: make it with `podman network create`"
        ));
    }
    if folder.to_str().is_none_or(|path| path.contains(':')) {
        problem(format!("podman cannot mount {}: choose a --root in UTF-8, without `:`", folder.display()));
    }
    if config.cloud_config.is_some() {
        problem(format!("machine {name} is a container, which runs no cloud-init: have its Seed removed"));
    }
    if history.had_data && !data::is_used(&oci.volume(host)) {
        problem(folder::missing_data(host, name, "volume"));
    }
    if !fsx::exists(BOOT_LINK.as_ref()) || !system::is_root() {
        found.warnings.push(format!(
            "machine {name} returns after a reboot only if this user's podman-restart.service is enabled"
        ));
    }
    found
}
