//! The append-only record of every change on a site.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use fs_err::os::unix::fs::FileExt;
use serde::Serialize;

use super::document::{self, Document};
use super::schema::{Stored, stored_struct, v1};
use crate::layout::Layout;

/// One line of `audit.log`. A change has one as it starts and one with its result.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Record {
    pub time: String,
    pub user: String,
    pub action: String,
    pub product: Option<String>,
    pub version: Option<String>,
    /// The installer's `body-sha256`.
    pub digest: Option<String>,
    pub signers: Vec<String>,
    pub overrides: Vec<String>,
    /// The names of the values and settings whose answers the change touches.
    pub values: Vec<String>,
    /// `started`, `resumed`, `ok`, `failed` or `undone`.
    pub result: String,
    pub detail: String,
}

stored_struct!(Record => v1::AuditRecord {
    time, user, action, product, version, digest, signers, overrides, values, result, detail
});

impl Record {
    /// A record of `action` that names no product.
    pub fn of(action: &str) -> Self {
        Self { action: action.to_owned(), ..Self::default() }
    }

    /// Appends this record with the time, the user and a result.
    pub fn append(&self, layout: &Layout, result: &str, detail: &str) -> Result<()> {
        let time = humantime::format_rfc3339_seconds(SystemTime::now().max(SystemTime::UNIX_EPOCH)).to_string();
        let record = Self { time, user: user(), result: result.to_owned(), detail: detail.to_owned(), ..self.clone() };
        let mut file = fs_err::OpenOptions::new().create(true).read(true).append(true).open(path(layout))?;
        let mut last = [b'\n'];
        match file.metadata()?.len() {
            0 => file.set_permissions(std::fs::Permissions::from_mode(0o640))?,
            length => file.read_exact_at(&mut last, length - 1)?,
        }
        let after_torn_line = if last == [b'\n'] { "" } else { "\n" };
        let line = serde_json::to_string(&Document::new(record.to_stored()))?;
        file.write_all(format!("{after_torn_line}{line}\n").as_bytes())?;
        Ok(file.sync_data()?)
    }
}

impl std::fmt::Display for Record {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let what = [Some(&self.action), self.product.as_ref(), self.version.as_ref()].into_iter().flatten();
        write!(f, "{}  {}: {}, by {}", self.time, what.cloned().collect::<Vec<_>>().join(" "), self.result, self.user)?;
        let facts = (self.digest.iter().map(|digest| format!("file {digest}")))
            .chain(self.signers.iter().map(|signer| format!("signed by {signer}")))
            .chain(self.overrides.iter().map(|flag| format!("override {flag}")))
            .chain((!self.values.is_empty()).then(|| format!("values changed: {}", self.values.join(", "))))
            // The line with the result would only repeat them.
            .filter(|_| self.result == "started");
        facts
            .chain(Some(self.detail.clone()).filter(|detail| !detail.is_empty()))
            .try_for_each(|fact| write!(f, "\n    {fact}"))
    }
}

/// Every record, oldest first. A line that a crash cut short, or of a later format, comes back as it is with the
/// result `unreadable`: all of a site's products write to the log, each with its own Knarr.
pub fn read(layout: &Layout) -> Result<Vec<Record>> {
    if !path(layout).exists() {
        return Ok(Vec::new());
    }
    let unreadable = |line: &str| Record { result: "unreadable".into(), detail: line.into(), ..Record::default() };
    let bytes = fs_err::read(path(layout))?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(text
        .lines()
        .map(|line| {
            document::parse(line.as_bytes(), "audit.log").map_or_else(|_| unreadable(line), Record::from_stored)
        })
        .collect())
}

fn path(layout: &Layout) -> PathBuf {
    layout.state_dir().join("audit.log")
}

/// The kernel's word for who runs this, and for who logged in to do so.
fn user() -> String {
    let name = |uid: String| match crate::service::Account::lookup(&uid) {
        Ok(Some(account)) => format!("{} (uid {uid})", account.name),
        _ => format!("uid {uid}"),
    };
    let uid = rustix::process::getuid().as_raw().to_string();
    let login = std::fs::read_to_string("/proc/self/loginuid").ok().filter(|login| *login != u32::MAX.to_string());
    match login.or_else(|| std::env::var("SUDO_UID").ok()).filter(|login| *login != uid) {
        Some(login) => format!("{}, logged in as {}", name(uid), name(login)),
        None => name(uid),
    }
}
