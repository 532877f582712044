//! The record in a machine's folder. It outlasts the site's state, so that what is left there can still be cleared.

use std::path::PathBuf;

use anyhow::Result;

use super::folder::{self, RECORD};
use super::host::Host;
use super::kinds::Machine;
use crate::data::{self, DiskRecord};
use crate::fsx;
use crate::state::document;
use crate::state::schema::{Stored, v1};

impl Machine {
    /// Makes its folder, with its record. This comes before all else that is made for it.
    pub fn save_record(&self, host: &Host) -> Result<()> {
        let folder = host.machine_folder(self.name());
        fsx::make_dir(&folder, 0o700)?;
        document::save(&folder.join(RECORD), 0o600, &v1::MachineRecord { machine: Some(self.to_stored()) })
    }

    /// The machine that last used the folder of this name, whether or not it is installed.
    pub fn load_record(host: &Host, name: &str) -> Result<Option<Self>> {
        let record: v1::MachineRecord = document::load(&host.machine_folder(name).join(RECORD))?;
        Ok(record.machine.map(Self::from_stored))
    }

    /// Every machine that has a folder.
    pub fn load_records(host: &Host) -> Result<Vec<Self>> {
        let folders = fsx::entries(&host.machine_folder(""))?;
        let names = folders.iter().filter_map(|folder| folder.file_name()?.to_str());
        names.filter_map(|name| Self::load_record(host, name).transpose()).collect()
    }

    /// Where the host keeps its data, if there is any.
    pub fn used_data_path(&self, host: &Host) -> Option<PathBuf> {
        self.data_path(host).filter(|path| data::is_used(path))
    }

    /// Destroys it, and with a `record` the data that the host keeps for it. Gives the links and mounts that stay there.
    pub fn purge(&self, host: &Host, record: Option<&DiskRecord>) -> Result<Vec<String>> {
        self.teardown().destroy(host)?;
        if self.data_path(host).is_none() {
            folder::prune(host, &**self, None)?;
        }
        prune(host, self.name(), None, record)
    }
}

/// Deletes all that the host keeps of a machine, but for the system in use and, unless it has a record to `delete` it
/// by, its data. Gives the links and mounts that stay in that data.
pub(crate) fn prune(
    host: &Host,
    name: &str,
    in_use: Option<&Machine>,
    delete: Option<&DiskRecord>,
) -> Result<Vec<String>> {
    let mut foreign = Vec::new();
    let folder = host.machine_folder(name);
    if let Some(last) = Machine::load_record(host, name)? {
        last.prune(host, in_use.map(Machine::system_id), delete.is_none())?;
        if let Some((path, record)) = last.data_path(host).zip(delete).filter(|_| in_use.is_none()) {
            foreign = data::delete_disk(&path, record)?;
        }
        if folder::own_entries(host, &*last)?.is_empty() && !last.data_path(host).is_some_and(|it| fsx::exists(&it)) {
            fsx::remove(&folder.join(RECORD))?;
        }
    }
    fsx::remove(&fsx::draft_of(&folder.join(RECORD)))?;
    folder.ancestors().take(2).for_each(fsx::remove_if_empty);
    Ok(foreign)
}
