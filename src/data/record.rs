//! The proofs that data is Knarr's: a look at the folders gives a claim, and a claim gives the record in the state.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::state::schema::{stored_struct, v1};

/// What the site's state knows of an app's volume. One that release 1 wrote is blank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The data folder has its marker.
    pub(super) marked: bool,
    /// The mount points that the data lay on at the last change.
    pub(super) mounts: Vec<PathBuf>,
    /// The links and mounts in the data folder that lead to more of the app's data.
    pub(super) owns: Vec<String>,
    /// The data was there before Knarr, and so may its account have been.
    pub(super) adopted: bool,
    /// The operator has accepted an empty folder in the place of the data, and `init` has not run on it yet.
    pub(super) blank: bool,
}

impl Record {
    /// The record that a journal of release 1 stands for when it says that an app got its first data.
    pub fn of_format_1_journal() -> Self {
        Self { marked: false, mounts: Vec::new(), owns: Vec::new(), adopted: false, blank: false }
    }

    pub fn owns(&self) -> &[String] {
        &self.owns
    }

    #[must_use]
    pub fn owning(self, owns: Vec<String>) -> Self {
        Self { owns, ..self }
    }

    /// This record of the folders as they are, for an app that had an `older` one.
    #[must_use]
    pub fn in_place_of(self, older: &Self) -> Self {
        Self { owns: older.owns.clone(), adopted: older.adopted, ..self }
    }

    /// The record once the app's folders have been prepared.
    #[must_use]
    pub fn in_use(self) -> Self {
        Self { blank: false, ..self }
    }

    #[must_use]
    pub fn without_marker(self) -> Self {
        Self { marked: false, ..self }
    }

    pub fn is_blank(&self) -> bool {
        self.blank
    }

    pub fn is_adopted(&self) -> bool {
        self.adopted
    }
}

/// One of an app's folders before Knarr has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Found {
    /// Its user and group, if it exists.
    pub owner: Option<(u32, u32)>,
    /// Its permissions, which a hook may change.
    pub mode: Option<u32>,
    pub used: bool,
    /// The app that it is marked for.
    pub marker: Option<String>,
}

/// What an app's folders hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    pub(super) data: Found,
    pub(super) logs: Found,
    pub(super) identity: Found,
    /// The places that hold something, for people.
    pub(super) occupied: Vec<String>,
    /// Why the folders cannot be used at all.
    pub(super) problem: Option<String>,
}

impl Inventory {
    /// For data that lies in no folder of the node. `objects` are those that exist.
    pub fn of_objects(objects: Vec<String>) -> Self {
        Self { data: Found { used: !objects.is_empty(), ..Found::default() }, occupied: objects, ..Self::default() }
    }

    pub fn has_data(&self) -> bool {
        self.data.used
    }

    /// Claims the folders if they hold nothing, or with `adopt` whatever they hold. Otherwise it gives the problem.
    pub fn claim(self, app: &str, adopt: bool) -> Result<Claim, String> {
        match self.problem {
            Some(problem) => Err(problem),
            None if adopt || self.occupied.is_empty() => {
                Ok(Claim { data: self.data, logs: self.logs, identity: self.identity })
            }
            None => Err(format!(
                "app {app} needs {}, which holds something else: Knarr has no record of it. If it is this app's data, \
                 give --adopt {app}; otherwise move it away",
                self.occupied.join(" and ")
            )),
        }
    }
}

/// The folders that a transaction has taken, as they were before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub(super) data: Found,
    pub(super) logs: Found,
    pub(super) identity: Found,
}

impl Claim {
    /// Whether there was data already. `init` must not run on it.
    pub fn adopts(&self) -> bool {
        self.data.used
    }

    pub fn record(&self) -> Record {
        let adopted = [&self.data, &self.logs, &self.identity].iter().any(|found| found.used);
        Record { marked: false, mounts: Vec::new(), owns: Vec::new(), adopted, blank: !self.data.used }
    }
}

stored_struct!(Record => v1::Volume { marked, mounts, owns, adopted, blank });
stored_struct!(Found => v1::FoundFolder { owner, mode, used, marker });
stored_struct!(Claim => v1::Claim { data, logs, identity });
