//! A machine's folder on the host: its systems, its data and its console.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::host::Host;
use super::provider::Provider;
use crate::log::kept;
use crate::watch::guest::attempt_in;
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
    Ok(entries.iter().filter_map(|entry| system_of(entry)).map(str::to_owned).collect())
}

/// The system that an entry is the folder of, whole or half unpacked.
fn system_of(entry: &Path) -> Option<&str> {
    fsx::id_of(entry).strip_prefix(SYSTEM_PREFIX).filter(|id| hex::decode(id).is_ok())
}

/// The entries that Knarr has made in a machine's folder, but for its record and its data.
pub(super) fn own_entries(host: &Host, machine: &dyn Provider) -> Result<Vec<PathBuf>> {
    let folder = host.machine_folder(machine.info().name);
    let files = machine.files().into_iter().chain([CONSOLE.to_owned()]).map(|name| folder.join(name));
    let files: Vec<_> = files.flat_map(|file| [fsx::draft_of(&file), kept::older(&file), file]).collect();
    Ok(fsx::entries(&folder)?.into_iter().filter(|entry| files.contains(entry) || system_of(entry).is_some()).collect())
}

/// Deletes the systems other than the one in use. With none in use, all of its [`own_entries`] go.
pub(super) fn prune(host: &Host, machine: &dyn Provider, in_use: Option<&str>) -> Result<()> {
    let kept = in_use.map(|id| system(host, machine.info().name, id));
    let is_spent = |entry: &&PathBuf| kept.as_ref().is_none_or(|kept| system_of(entry).is_some() && *entry != kept);
    own_entries(host, machine)?.iter().filter(is_spent).try_for_each(|entry| fsx::remove(entry))
}

/// The last lines of a machine's console, safe to print. What a rehearsal's watcher has written there is left out.
pub(super) fn console_tail(host: &Host, machine: &str) -> String {
    let tail = kept::tail(&host.machine_folder(machine).join(CONSOLE), 500).unwrap_or_default().text();
    let lines = Vec::from_iter(tail.lines().filter(|line| !line.trim().is_empty() && attempt_in(line).is_none()));
    text::printable(&lines[lines.len().saturating_sub(25)..].join("\n")).trim().to_owned()
}

/// The problem of a machine whose data is not where the state says. `data` is what its kind calls that.
pub(super) fn missing_data(host: &Host, machine: &str, data: &str) -> String {
    format!(
        "the {data} of machine {machine} is missing from {}: put it back, or start afresh with `uninstall --purge`",
        host.machine_folder(machine).display()
    )
}
