//! What Knarr has put on a server. This stands apart from the site's state, since no undoing takes it back.

use std::path::Path;

use anyhow::Result;

use crate::state::document;
use crate::state::schema::{Stored, stored_enum, stored_struct, v1};

pub(super) const FILE: &str = "installation.json";

#[derive(Clone, Debug)]
pub(super) struct Installation {
    pub system: String,
    /// New for each boot from the ISO, so that an earlier system on the disks cannot pass for this one.
    pub id: String,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// The server is booted from the ISO, and what it had before counts as lost.
    Begun,
    /// The system has had its first boot.
    Installed,
    /// A release is committed on it.
    InUse,
}

stored_struct!(Installation => v1::Installation { system, id, stage });
stored_enum!(Stage => v1::InstallationStage { Begun, Installed, InUse });

impl Installation {
    pub fn new(system: &str) -> Self {
        Self { system: system.to_owned(), id: hex::encode(rand::random::<[u8; 4]>()), stage: Stage::Begun }
    }

    pub fn load(machine_folder: &Path) -> Result<Option<Self>> {
        let record: v1::InstallationRecord = document::load(&machine_folder.join(FILE))?;
        Ok(record.installation.map(Self::from_stored))
    }

    pub fn save(&self, machine_folder: &Path, stage: Stage) -> Result<()> {
        let installation = Some(Self { stage, ..self.clone() }.to_stored());
        document::save(&machine_folder.join(FILE), 0o600, &v1::InstallationRecord { installation })
    }

    /// cloud-init's name for it.
    pub fn instance(&self) -> String {
        format!("knarr-{}", self.id)
    }
}
