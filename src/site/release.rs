//! A release as a site records it.

use std::fmt;

use super::answers::Answers;
use crate::machine::Accel;
use crate::product::Version;
use crate::service::Backend;
use crate::state::audit;
use crate::state::schema::{stored_enum, stored_struct, v1};

/// A release with the site's choices for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Release {
    pub version: Version,
    /// The digest of its content.
    pub payload: String,
    /// The `body-sha256` of its file.
    pub installer: Option<String>,
    pub signers: Vec<String>,
    pub answers: Answers,
    pub accel: Accel,
    /// The host's service manager.
    pub manager: Backend,
    pub intent: Intent,
    /// The generation that brought it. The snapshots of the data before it have this tag.
    pub since: u64,
    /// Whether a `migrate` hook ran for it.
    pub migrated: bool,
}

stored_struct!(Release => v1::Release {
    version, payload, installer, signers, answers, accel, manager, intent, since, migrated
});

impl Release {
    /// The audit log's record of `action` being done with this release.
    pub(crate) fn audit_record(&self, product: &str, action: &str) -> audit::Record {
        audit::Record {
            product: Some(product.to_owned()),
            version: Some(self.version.to_string()),
            digest: self.installer.clone(),
            signers: self.signers.clone(),
            ..audit::Record::of(action)
        }
    }
}

/// The command that brings a release.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Intent {
    #[default]
    Install,
    Configure,
    Rollback {
        restore_data: bool,
        keeps_newer_data: bool,
    },
}

stored_enum!(Intent => v1::Intent { Install, Configure, Rollback { restore_data, keeps_newer_data } });

impl Intent {
    pub fn name(self) -> &'static str {
        match self {
            Self::Install => "install",
            Self::Configure => "configure",
            Self::Rollback { .. } => "rollback",
        }
    }

    pub(crate) fn restores_data(self) -> bool {
        matches!(self, Self::Rollback { restore_data: true, .. })
    }
}

/// What an earlier run has left unfinished.
#[derive(Clone, Debug, PartialEq)]
pub enum Interrupted {
    /// A transaction that is neither committed nor undone.
    Transaction {
        intent: Intent,
        version: Version,
    },
    /// The cleanup after one.
    Cleanup,
    Uninstall {
        purge: bool,
    },
}

impl fmt::Display for Interrupted {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Transaction { intent, version } => write!(out, "{} of {version}", intent.name()),
            Self::Cleanup => write!(out, "change"),
            Self::Uninstall { .. } => write!(out, "uninstall"),
        }
    }
}
