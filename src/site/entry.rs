//! What the journal holds. An entry is written before its deed, holds no secret, and is read by later releases.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Place;
use super::record::Applied;
use crate::install::AppPlan;
use crate::machine::Machine;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Entry {
    /// Work that cannot be repeated starts. If it never ends, the change can only be undone.
    Began(String),
    Ended(String),
    Machine(Box<MachineChange>),
    On(Place, Deed),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct MachineChange {
    pub name: String,
    /// `None` where the release has dropped it.
    pub machine: Option<Machine>,
    pub new_system: bool,
    pub new_data: bool,
    /// Dropping the new system undoes all that is done on it: its data is new, or has snapshots from before.
    pub disposable: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Deed {
    /// A release of this app is unfolded.
    Stage(String),
    /// The installed app is taken down.
    Stop(String),
    Snapshot {
        app: String,
        tag: u64,
    },
    /// This app gets its first data, logs and identity.
    NewData(String),
    Account {
        name: String,
        app: String,
    },
    /// This part's packages are installed.
    Packages(String),
    Activate(Box<AppPlan>),
    /// The effect of the state's module of this index is undone or overwritten.
    Displace(usize),
    /// A module runs. `Applied` follows if it succeeds.
    Applying(Box<Applied>),
    Applied {
        step: usize,
        record: Box<Applied>,
        vars: BTreeMap<String, String>,
    },
}

impl Entry {
    pub fn machine(&self, name: &str) -> Option<&MachineChange> {
        match self {
            Self::Machine(change) if change.name == name => Some(change),
            _ => None,
        }
    }

    pub fn deed(&self) -> Option<(&Place, &Deed)> {
        match self {
            Self::On(place, deed) => Some((place, deed)),
            _ => None,
        }
    }
}
