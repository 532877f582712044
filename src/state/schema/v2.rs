//! Format 2: what release 1 must refuse rather than misread.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Error, Result, bail};
use serde::{Deserialize, Serialize};

use super::v1::{self, MachineChange, Node, Operation};

/// `firewall/PRODUCT.json`: the rules that Knarr has added to a node's firewall.
#[derive(Default, Serialize, Deserialize)]
pub struct OpenedPorts {
    pub rules: Vec<FirewallRule>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FirewallRule {
    pub firewall: String,
    /// Such as `443/tcp`.
    pub port: String,
    pub zone: String,
    pub permanent: bool,
}

/// `product.json` for a product that has more than release 1 knows.
#[derive(Serialize, Deserialize)]
pub struct ProductEnvelope {
    pub format: u32,
    /// Release 1 ignores keys that it does not know, but refuses a `version` that is null.
    pub version: (),
    pub product: v1::Product,
}

/// `TAG.json` beside a snapshot of data that has links or mounts.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SnapshotIndex {
    pub owns: Vec<String>,
    /// The mount points that the data lay on.
    pub mounts: Vec<PathBuf>,
    pub links: Vec<SnapshotLink>,
    /// The links and mounts that were left out, by their paths in the data, each with a description.
    pub foreign: BTreeMap<String, String>,
    /// What was left out because a service that kept running has it mounted. A restore leaves it as it is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub spared: Vec<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct SnapshotLink {
    pub path: PathBuf,
    pub target: PathBuf,
    /// The owner of the target.
    pub user: u32,
}

/// `project-files.json` in the data of a Compose project.
#[derive(Default, Serialize, Deserialize)]
pub struct ProjectFiles {
    /// Of what Knarr has written, by its path in the project's folder.
    pub digests: BTreeMap<PathBuf, String>,
}

/// `adopted.json`, while a Compose project that was run by hand is being taken over. It holds secrets.
#[derive(Default, Serialize, Deserialize)]
pub struct AdoptedContainers {
    /// As the engine describes them, the newest first.
    pub containers: Vec<serde_json::Value>,
}

/// A file in `configure/`, for as long as its transaction is open. Unlike the journal, it holds secrets.
#[derive(Serialize, Deserialize)]
pub struct ConfigureRun {
    pub app: v1::App,
    pub needs: Vec<v1::App>,
    pub change: ValueChange,
}

#[derive(Serialize, Deserialize)]
pub struct ValueChange {
    pub old: BTreeMap<String, v1::Bytes>,
    pub new: BTreeMap<String, v1::Bytes>,
}

/// Another file in `configure/`: the identity that a restore has replaced.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedIdentity {
    pub files: BTreeMap<String, v1::Bytes>,
}

/// `backup.json` in a backup.
#[derive(Serialize, Deserialize)]
pub struct Backup {
    pub product: String,
    pub version: String,
    pub payload: String,
    pub installer: Option<String>,
    pub time: String,
    pub answers: BTreeMap<String, v1::Bytes>,
    pub secret: std::collections::BTreeSet<String>,
    pub trust: v1::Trust,
    pub apps: Vec<AppBackup>,
    pub left_out: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct AppBackup {
    pub name: String,
    pub version: String,
    pub payload: String,
    pub identity: BTreeMap<String, v1::Bytes>,
}

/// A line of a journal. It names each task by a typed key, where format 1 has a phrase.
#[derive(Serialize, Deserialize)]
pub enum Entry {
    Began(Task),
    Ended(Task),
    Machine(Box<MachineChange>),
    On(Node, Operation),
    SaveEdit { node: Node, path: PathBuf, saved_as: PathBuf },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Task {
    Quiesce,
    Snapshot { node: Node },
    Adopt { node: Node, app: String },
    TakeOver { node: Node, app: String },
    QuiesceApp { node: Node, app: String },
    RestoreData,
    RestoreBackup,
    UndoModules,
    Init { node: Node, app: String },
    Migrate { node: Node, app: String },
    Configure { node: Node, app: String },
    Boot { machine: String, entry: usize },
}

impl TryFrom<v1::Entry> for Entry {
    type Error = Error;

    fn try_from(entry: v1::Entry) -> Result<Self> {
        Ok(match entry {
            v1::Entry::Began(phrase) => Self::Began(task_of(&phrase)?),
            v1::Entry::Ended(phrase) => Self::Ended(task_of(&phrase)?),
            v1::Entry::Machine(change) => Self::Machine(change),
            v1::Entry::On(node, operation) => Self::On(node, operation),
        })
    }
}

/// Reads a phrase of format 1. No name holds a space.
fn task_of(phrase: &str) -> Result<Task> {
    let node = |words: &[&str]| match words {
        ["the", "host"] => Ok(None),
        ["machine", name] => Ok(Some((*name).to_owned())),
        _ => bail!("{phrase:?} names no host or machine"),
    };
    Ok(match phrase.split(' ').collect::<Vec<_>>()[..] {
        ["quiesce"] => Task::Quiesce,
        ["restore"] => Task::RestoreData,
        ["take", "back", "modules"] => Task::UndoModules,
        ["protect", ref place @ ..] => Task::Snapshot { node: node(place)? },
        ["init", app, "on", ref place @ ..] => Task::Init { node: node(place)?, app: app.to_owned() },
        ["migrate", app, "on", ref place @ ..] => Task::Migrate { node: node(place)?, app: app.to_owned() },
        ["boot", machine, entry] => Task::Boot { machine: machine.to_owned(), entry: entry.parse()? },
        _ => bail!("{phrase:?} is no task of format 1"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_phrase_of_format_1_has_its_task() {
        let machine = |name: &str| Some(name.to_owned());
        for (phrase, task) in [
            ("quiesce", Task::Quiesce),
            ("restore", Task::RestoreData),
            ("take back modules", Task::UndoModules),
            ("protect the host", Task::Snapshot { node: None }),
            ("protect machine host", Task::Snapshot { node: machine("host") }),
            ("init on on the host", Task::Init { node: None, app: "on".into() }),
            ("migrate db on machine debian-12", Task::Migrate { node: machine("debian-12"), app: "db".into() }),
            ("boot debian-12 7", Task::Boot { machine: "debian-12".into(), entry: 7 }),
        ] {
            assert_eq!(task_of(phrase).unwrap(), task);
        }
        assert!(task_of("protect everything").is_err() && task_of("").is_err());
    }
}
