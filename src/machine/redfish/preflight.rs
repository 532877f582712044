//! What the plan says of a server, and all that stands in the way of installing it.

use anyhow::Result;

use super::definition::Redfish;
use super::install;
use crate::machine::config::MachineConfig;
use crate::machine::host::Host;
use crate::machine::provider::Findings;
use crate::machine::ssh::{self, Login};

pub(super) fn check(machine: &Redfish, host: &Host, config: &MachineConfig) -> Result<Findings> {
    let (name, mut found) = (&machine.name, Findings::default());
    found.problems.extend(ssh::missing_program(name));
    let say = |text: String| format!("machine {name}: {text}");
    let mut problems = Vec::new();

    // The BMC is not needed for a system that stays, so it is not asked.
    if machine.is_installed(host) {
        found.changes.push(say("keep its system; the server is not rebooted".to_owned()));
        let remedy = format!("Knarr does not switch it on or change its network: do that, or check {name}.address");
        problems.extend(machine.ssh(host)?.probe().err().map(|error| format!("{error:#}. {remedy}")));
    } else if install::finished_unseen(machine, host)?.is_some() {
        found.changes.push(say("keep the system that the last run began; the server is not rebooted".to_owned()));
        problems.extend(machine.server(host, config).err().map(|error| format!("{error:#}")));
    } else {
        match machine.server(host, config) {
            Ok(server) => {
                found.changes.push(say(format!(
                    "REBOOT the server {} (now {}), and INSTALL it from the ISO. What its disks hold is lost, and that \
                     cannot be undone",
                    server.identity(),
                    if server.was_on() { "on" } else { "off" }
                )));
                let loaded = [server.os(), &server.seed].into_iter().filter(|drive| drive.was_loaded());
                found.warnings.extend(loaded.map(|drive| say(format!("the image in {} is ejected first", drive.link))));
            }
            Err(error) => problems.push(format!("{error:#}")),
        }
        let others = [machine.listen().err(), machine.check_consent(host).err()];
        problems.extend(others.into_iter().flatten().map(|error| format!("{error:#}")));
    }
    found.problems.extend(problems.into_iter().map(say));
    Ok(found)
}
