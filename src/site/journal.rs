//! What the journal holds. An entry is written before its work is done, and holds no secret.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use super::state::AppliedModule;
use crate::data::Claim;
use crate::install::AppPlan;
use crate::machine::Machine;
use crate::runtime::Node;
use crate::state::JournalEntry;
use crate::state::schema::{Stored, stored_enum, stored_struct, v1, v2};

#[derive(Clone, Debug)]
pub(crate) enum Entry {
    /// If the task never ends, the transaction can only be undone.
    Began(Task),
    Ended(Task),
    Machine(Box<MachineChange>),
    On(Node, Operation),
    /// An edited configuration file gets another name.
    SaveEdit {
        node: Node,
        path: PathBuf,
        saved_as: PathBuf,
    },
}

/// Work that cannot be repeated, and that a resumed transaction skips once it has ended.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Task {
    /// The apps that the plan names are stopped, and their data is snapshotted.
    Quiesce,
    Snapshot {
        node: Node,
    },
    /// The data that an app adopts is snapshotted.
    Adopt {
        node: Node,
        app: String,
    },
    /// What someone ran by hand is taken over.
    TakeOver {
        node: Node,
        app: String,
    },
    /// An app that the plan did not name is stopped, and its data is snapshotted.
    QuiesceApp {
        node: Node,
        app: String,
    },
    /// A rollback puts the older data back.
    RestoreData,
    /// It never ends, since a later run does not have the backup to resume with.
    RestoreBackup,
    /// A rollback undoes the installed release's modules.
    UndoModules,
    Init {
        node: Node,
        app: String,
    },
    Migrate {
        node: Node,
        app: String,
    },
    Configure {
        node: Node,
        app: String,
    },
    /// A machine may be tried twice, so the task has its own place in the journal.
    Boot {
        machine: String,
        entry: usize,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct MachineChange {
    pub name: String,
    /// `None` where the release has dropped it.
    pub machine: Option<Machine>,
    pub new_system: bool,
    pub new_data: bool,
    /// Dropping the new system undoes all that is done on it: its data is new, or has snapshots from before.
    pub disposable: bool,
}

/// Something that is done on a node, with what it takes to undo it.
#[derive(Clone, Debug)]
pub(crate) enum Operation {
    /// A release of this app is unfolded.
    Stage(String),
    /// The installed app is taken down.
    Stop(String),
    /// This app's data is copied while it runs. Nothing is restored from that copy.
    DraftSnapshot(String),
    Snapshot {
        app: String,
        tag: u64,
    },
    /// How release 1 claims an app's folders.
    NewData(String),
    /// This app gets its first data, logs and identity, or takes over those that are there.
    Claim {
        app: String,
        claim: Claim,
    },
    Account {
        name: String,
        app: String,
    },
    /// This part's packages are installed.
    Packages(String),
    Activate(Box<AppPlan>),
    /// This app takes the place of what someone ran by hand.
    TakeOver(Box<AppPlan>),
    /// The installed app is to take up the files of this plan while it runs.
    Reload(Box<AppPlan>),
    /// Those files take the place of the installed ones. It follows `Reload` and the saving of edits.
    SwapFiles(Box<AppPlan>),
    /// This app's `configure` hook runs. The values are in a file of their own.
    Configure(String),
    /// A backup's data of this app is unpacked beside its own.
    StageBackup(String),
    /// This app gets a backup's identity. Its own is in a file.
    ReplaceIdentity(String),
    /// The effect of the state's module of this index is undone or overwritten.
    Displace(usize),
    /// A module runs. `Applied` follows if it succeeds.
    Applying(Box<AppliedModule>),
    Applied {
        step: usize,
        record: Box<AppliedModule>,
        vars: BTreeMap<String, String>,
    },
}

stored_enum!(Task => v2::Task {
    Quiesce, Snapshot { node }, Adopt { node, app }, RestoreData, RestoreBackup, UndoModules, Init { node, app }, Migrate { node, app }, Boot { machine, entry },
    QuiesceApp { node, app }, Configure { node, app }, TakeOver { node, app }
});
stored_struct!(MachineChange => v1::MachineChange { name, machine, new_system, new_data, disposable });
stored_enum!(Operation => v1::Operation {
    Stage(app), Stop(app), Snapshot { app, tag }, NewData(app), Claim { app, claim }, Account { name, app }, Packages(part), Activate(plan),
    Reload(plan), SwapFiles(plan), Displace(index), Applying(record), Applied { step, record, vars }, DraftSnapshot(app), Configure(app),
    TakeOver(plan), StageBackup(app), ReplaceIdentity(app)
});
stored_enum!(Entry => v2::Entry { Began(task), Ended(task), Machine(change), On(node, operation), SaveEdit { node, path, saved_as } });

impl JournalEntry for Entry {
    const FORMAT: u32 = 2;

    fn parse(format: u32, line: &[u8]) -> Result<Self> {
        Ok(Self::from_stored(match format {
            1 => serde_json::from_slice::<v1::Entry>(line)?.try_into()?,
            _ => serde_json::from_slice(line)?,
        }))
    }
}

impl Entry {
    pub fn machine(&self, name: &str) -> Option<&MachineChange> {
        match self {
            Self::Machine(change) if change.name == name => Some(change),
            _ => None,
        }
    }
}
