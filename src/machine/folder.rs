//! A machine's folder on the host: its systems, its data and its console.

use std::path::PathBuf;

use anyhow::Result;

use super::host::Host;
use crate::log::kept;
use crate::{fsx, text};

pub(super) const CONSOLE: &str = "console.log";
/// The record of the machine that last used the folder, which knows how to clear it.
pub(super) const RECORD: &str = "machine.json";
const SYSTEM_PREFIX: &str = "system-";

/// The name of a system's folder, within the machine's.
pub(super) fn system_name(system: &str) -> String {
    format!("{SYSTEM_PREFIX}{system}")
}

pub(super) fn system(host: &Host, machine: &str, system: &str) -> PathBuf {
    host.machine_folder(machine).join(system_name(system))
}

/// The ids of the systems that have a folder.
pub(super) fn systems(host: &Host, machine: &str) -> Result<Vec<String>> {
    let entries = fsx::entries(&host.machine_folder(machine))?;
    Ok(entries
        .iter()
        .filter_map(|it| Some(it.file_name()?.to_str()?.strip_prefix(SYSTEM_PREFIX)?.to_owned()))
        .collect())
}

/// Deletes the systems other than the one in use, half-unpacked ones too. With none in use, only `data` stays.
pub(super) fn prune(host: &Host, machine: &str, in_use: Option<&str>, data: &str) -> Result<()> {
    retain(host, machine, |name| match in_use {
        Some(system) => !name.contains(SYSTEM_PREFIX) || name == system_name(system),
        None => name == data,
    })
}

/// Deletes all but the record.
pub(super) fn clear(host: &Host, machine: &str) -> Result<()> {
    retain(host, machine, |_| false)
}

/// Deletes the entries of a machine's folder whose names `keep` does not want.
fn retain(host: &Host, machine: &str, keep: impl Fn(&str) -> bool) -> Result<()> {
    for entry in fsx::entries(&host.machine_folder(machine))? {
        let name = entry.file_name().unwrap_or_default().to_string_lossy();
        if name != RECORD && !keep(&name) {
            fsx::remove(&entry)?;
        }
    }
    Ok(())
}

/// The last lines of a machine's console, safe to print.
pub(super) fn console_tail(host: &Host, machine: &str) -> String {
    let tail = kept::tail(&host.machine_folder(machine).join(CONSOLE), 25).unwrap_or_default().text();
    text::printable(&tail).trim().to_owned()
}

/// The problem of a machine whose data is not where the state says. `data` is what its kind calls that.
pub(super) fn missing_data(host: &Host, machine: &str, data: &str) -> String {
    format!(
        "the {data} of machine {machine} is missing from {}: put it back, or start afresh with `uninstall --purge`",
        host.machine_folder(machine).display()
    )
}
