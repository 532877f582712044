//! All that a backup has besides the apps' data.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::product::Version;
use crate::state::schema::{stored_struct, v2};
use crate::text::Bytes;
use crate::trust::Policy;

/// The first entry of the tar.
pub(super) const NAME: &str = "backup.json";

#[derive(Clone, Debug)]
pub struct Contents {
    pub product: String,
    /// These three are of the release that was installed.
    pub version: Version,
    pub payload: String,
    pub installer: Option<String>,
    /// When the apps' data was as the backup has it.
    pub time: String,
    pub answers: BTreeMap<String, Bytes>,
    /// The names of the answers that are secret.
    pub secret: std::collections::BTreeSet<String>,
    pub trust: Policy,
    /// In the order of their data in the file.
    pub apps: Vec<AppBackup>,
    /// What the site had and the backup has not, each in words.
    pub left_out: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct AppBackup {
    pub name: String,
    /// The release that last made or migrated its data.
    pub version: Version,
    pub payload: String,
    /// Its key and its certificate, by their files' names.
    pub identity: BTreeMap<String, Bytes>,
}

stored_struct!(Contents => v2::Backup {
    product, version, payload, installer, time, answers, secret, trust, apps, left_out
});
stored_struct!(AppBackup => v2::AppBackup { name, version, payload, identity });

impl Contents {
    pub fn app(&self, name: &str) -> Option<&AppBackup> {
        self.apps.iter().find(|app| app.name == name)
    }

    /// The release that the data of an app is to be migrated from, if `payload` is that of another one.
    pub(crate) fn migrates(&self, app: &str, payload: &str) -> Option<&Version> {
        self.app(app).filter(|app| self.payload != payload && app.payload != payload).map(|app| &app.version)
    }
}

impl AppBackup {
    /// The folder of an app's data in the tar.
    pub(crate) fn folder(app: &str) -> PathBuf {
        Path::new("data").join(app)
    }
}
