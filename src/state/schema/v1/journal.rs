//! The lines of a journal.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::app::AppPlan;
use super::machine::Machine;
use super::state::{AppliedModule, Node};

/// It is only read: journals are written in format 2.
#[derive(Deserialize)]
pub enum Entry {
    Began(String),
    Ended(String),
    Machine(Box<MachineChange>),
    On(Node, Operation),
}

#[derive(Serialize, Deserialize)]
pub struct MachineChange {
    pub name: String,
    pub machine: Option<Machine>,
    pub new_system: bool,
    pub new_data: bool,
    pub disposable: bool,
}

/// Only in format 2.
#[derive(Serialize, Deserialize)]
pub struct Claim {
    pub data: FoundFolder,
    pub logs: FoundFolder,
    pub identity: FoundFolder,
}

#[derive(Serialize, Deserialize)]
pub struct FoundFolder {
    pub owner: Option<(u32, u32)>,
    pub mode: Option<u32>,
    pub used: bool,
    pub marker: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Operation {
    Stage(String),
    Stop(String),
    DraftSnapshot(String),
    Snapshot { app: String, tag: u64 },
    NewData(String),
    Claim { app: String, claim: Claim },
    Account { name: String, app: String },
    Packages(String),
    Activate(Box<AppPlan>),
    TakeOver(Box<AppPlan>),
    Reload(Box<AppPlan>),
    SwapFiles(Box<AppPlan>),
    Configure(String),
    StageBackup(String),
    ReplaceIdentity(String),
    Displace(usize),
    Applying(Box<AppliedModule>),
    Applied { step: usize, record: Box<AppliedModule>, vars: BTreeMap<String, String> },
}
