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

#[derive(Serialize, Deserialize)]
pub enum Operation {
    Stage(String),
    Stop(String),
    Snapshot { app: String, tag: u64 },
    NewData(String),
    Account { name: String, app: String },
    Packages(String),
    Activate(Box<AppPlan>),
    Displace(usize),
    Applying(Box<AppliedModule>),
    Applied { step: usize, record: Box<AppliedModule>, vars: BTreeMap<String, String> },
}
