//! What a plan consists of.

use std::path::PathBuf;

use serde::Serialize;

use super::decision::Decision;
use super::scope::Scope;
use crate::install::compose::ServiceScope;
use crate::install::packages::PackageChange;
use crate::machine::{Findings, Transition};
use crate::net::Port;
use crate::product::Version;
use crate::runtime::Node;
use crate::service::Backend;
use crate::site::certificates::Certificate;
use crate::site::declarations::DeclaredModule;
use crate::site::federate::PendingPush;
use crate::site::release::Interrupted;
use crate::site::release_notes::ReleaseNotes;

#[derive(Clone, Debug)]
pub struct Plan {
    pub product: String,
    pub version: Version,
    pub installed: Option<Version>,
    pub action: Action,
    pub changes: Vec<Change>,
    pub(crate) scope: Scope,
    pub warnings: Vec<String>,
    /// Each with its remedy. Any of them refuses the plan.
    pub problems: Vec<String>,
    /// How the host is hardened, each with what Knarr does about it.
    pub hardening: Vec<String>,
    /// The safeguards that the operator has set aside.
    pub overrides: Vec<String>,
    /// Those of a release that is new to the site.
    pub notes: Option<ReleaseNotes>,
}

impl Plan {
    pub(crate) fn add(&mut self, found: Findings) {
        self.problems.extend(found.problems);
        self.warnings.extend(found.warnings);
        self.changes.extend(found.changes.into_iter().map(Change::Provision));
    }
}

/// What a plan amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Install,
    Upgrade,
    Downgrade,
    /// The same version with other content.
    Replace,
    Configure,
    Rollback,
    Restore,
    Repair,
    Nothing,
}

/// One thing that a plan does.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    UseNamespace {
        context: String,
        namespace: String,
    },
    /// The host takes a machine's place.
    StandIn {
        machine: String,
        skipped: Vec<String>,
    },
    Recover(Interrupted),
    PushImage(PendingPush),
    /// The `value` is left out for a secret or a file.
    SetValue {
        name: String,
        value: Option<String>,
    },
    Certificate {
        new: Certificate,
        /// One from Knarr's authority takes the place of the site's own.
        replaces_own: bool,
    },
    /// A rollback keeps the answer that was given after the release it returns to.
    KeepNewerValue(String),
    /// A rollback returns to the older answer, since the data does.
    RevertValue(String),
    /// The apps that are stopped, where those are not all.
    StopAndSnapshot(Option<Vec<String>>),
    /// What lies behind a link or mount that the app owns.
    IncludeInSnapshot {
        app: String,
        path: String,
    },
    /// A transient path, from the app's data folder.
    LeaveOutOfSnapshot {
        app: String,
        path: String,
    },
    /// A rollback does not restore these paths, from the app's data folder.
    KeepSpared {
        app: String,
        paths: Vec<String>,
    },
    AdoptData {
        app: String,
        node: Node,
    },
    AdoptDisk {
        machine: String,
        path: PathBuf,
    },
    /// An empty folder takes the place of data that the state knows.
    StartAfresh {
        app: String,
        node: Node,
    },
    RestoreData {
        before: Version,
        /// The apps that have a snapshot from then.
        restored: Vec<String>,
        /// Those that have none.
        kept: Vec<String>,
    },
    RestoreBackup {
        version: Version,
        time: String,
        apps: Vec<String>,
        /// Some of those apps have data now.
        replaces: bool,
    },
    Machine {
        name: String,
        transition: Transition,
        /// What the transition means for its kind of machine.
        meaning: String,
        /// Its size and its ways in, where those are new.
        summary: Option<String>,
    },
    /// What a machine's own tool says that it will do, such as Terraform's plan.
    Provision(String),
    Module(Box<DeclaredModule>),
    App {
        name: String,
        node: Node,
        /// Known ahead only on the host.
        manager: Option<Backend>,
        decision: Decision,
        packages: bool,
        init: bool,
    },
    /// What an app is allowed on its node.
    Access {
        app: String,
        account: Account,
        ports: Vec<Port>,
        /// The hardening settings that it goes without.
        relaxed: Vec<String>,
    },
    /// What becomes of each service of a Compose project.
    Services {
        app: String,
        scope: ServiceScope,
    },
    /// One way in which a Compose project or a chart reaches beyond its containers.
    Exposure {
        app: String,
        what: String,
    },
    /// The one hook that does not have the app's account.
    UnpackHook {
        app: String,
        account: Account,
    },
    ConfigureHook {
        app: String,
        /// The names of those that change.
        values: Vec<String>,
        /// The old values are those of the data that a rollback restores.
        from_snapshot: bool,
    },
    Package {
        node: Node,
        change: PackageChange,
    },
    PackageScripts,
    RemoveApp {
        name: String,
        node: Node,
    },
    RepairApp {
        name: String,
        node: Node,
        cause: String,
    },
    /// A configuration file that is not as Knarr wrote it.
    Edit {
        node: Node,
        path: PathBuf,
        fate: EditFate,
    },
    OpenPort {
        firewall: &'static str,
        port: Port,
    },
    RestoreControlProgram(PathBuf),
    RestoreInstaller,
    /// By its fingerprint.
    TrustKey(String),
    RevokeKey(String),
}

/// Who an app and its hooks run as.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Account {
    Root,
    Named(String),
    /// Whoever installs it, where that is not root.
    Installer,
    /// In a cluster, an unprivileged user that only its pods have.
    Pod,
    /// Whatever its containers choose.
    Containers,
}

/// What becomes of a configuration file that was edited or deleted on site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EditFate {
    Kept,
    Saved,
    /// A file of a Compose project, of which only the unpacked release tells whether it changes.
    KeptOrSaved,
    /// It was deleted.
    Rewritten,
}
