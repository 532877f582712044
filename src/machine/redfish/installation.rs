//! What Knarr has put on a server. This stands apart from the site's state, since no undoing takes it back.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::state;

const FILE: &str = "installation.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Installation {
    pub system: String,
    /// New for each boot from the ISO, so that an earlier system on the disks cannot pass for this one.
    pub id: String,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Stage {
    /// The server is booted from the ISO, and what it had before counts as lost.
    Begun,
    /// The system has had its first boot.
    Installed,
    /// A release is committed on it.
    InUse,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    installation: Option<Installation>,
}

impl Installation {
    pub fn new(system: &str) -> Self {
        Self { system: system.to_owned(), id: hex::encode(rand::random::<[u8; 4]>()), stage: Stage::Begun }
    }

    pub fn load(machine_folder: &Path) -> Result<Option<Self>> {
        Ok(state::load::<Stored>(&machine_folder.join(FILE))?.installation)
    }

    pub fn save(&self, machine_folder: &Path, stage: Stage) -> Result<()> {
        state::save(&machine_folder.join(FILE), 0o600, &Stored { installation: Some(Self { stage, ..self.clone() }) })
    }

    /// cloud-init's name for it.
    pub fn instance(&self) -> String {
        format!("knarr-{}", self.id)
    }
}
