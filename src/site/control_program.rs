//! `NAME-ctl`: the copy of the stub that operates an installed product. It never goes back to an earlier Knarr.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::machine::Host;
use crate::{fsx, hardening, process};

pub(crate) struct ControlProgram<'a>(pub &'a Host);

impl ControlProgram<'_> {
    pub fn path(&self) -> PathBuf {
        self.0.layout.control_program(&self.0.product)
    }

    /// Where the one from before a transaction waits for its end.
    fn backup(&self) -> PathBuf {
        self.path().with_file_name(format!(".{}-ctl.previous", self.0.product))
    }

    pub fn has_backup(&self) -> bool {
        fsx::exists(&self.backup())
    }

    /// Whether it is missing, for an installer that has a stub to put there.
    pub fn is_missing(&self) -> bool {
        self.0.stub.is_some() && !process::is_executable(&self.path())
    }

    /// Makes it this program's stub, if it is missing.
    pub fn restore_if_missing(&self) -> Result<()> {
        self.0.stub.iter().filter(|_| self.is_missing()).try_for_each(|stub| self.write(stub.bytes()))
    }

    fn write(&self, stub: &[u8]) -> Result<()> {
        if std::fs::read(self.path()).is_ok_and(|installed| installed == stub) && !self.is_missing() {
            return Ok(());
        }
        fsx::write(&self.path(), 0o755, stub).context("cannot install the control program")?;
        hardening::admit(&self.0.layout, &self.path())
    }

    /// Before a journal is written: the installed program may be too old to read it, and an operator will turn to
    /// `NAME-ctl` if the transaction is interrupted. So unless that is of a later Knarr, this stub takes its place, and
    /// the other is kept.
    pub fn take_over(&self) -> Result<()> {
        let (Some(stub), path) = (&self.0.stub, self.path()) else { return Ok(()) };
        if self.is_missing() || fs_err::read(&path)? == stub.bytes() || compare_version(&path) == Ordering::Greater {
            return Ok(());
        }
        if !self.has_backup() {
            fs_err::hard_link(&path, self.backup())?;
        }
        self.write(stub.bytes())
    }

    /// After a commit: makes [`take_over`](Self::take_over) final where that is a step forward. It is if this is a later
    /// Knarr, and else if the transaction was an upgrade, whose stub `upgrade` gives.
    pub fn keep_if_newer(&self, upgrade: impl FnOnce() -> Option<Vec<u8>>) -> Result<()> {
        if self.has_backup() && compare_version(&self.backup()) != Ordering::Less {
            let Some(stub) = upgrade() else { return Ok(()) };
            self.write(&stub)?;
        }
        self.discard_backup()
    }

    /// Undoes [`take_over`](Self::take_over). It needs no free space.
    pub fn restore_backup(&self) -> Result<()> {
        if self.has_backup() {
            fsx::rename(&self.backup(), &self.path())?;
            // This must not keep an undo from ending on a full disk.
            hardening::admit(&self.0.layout, &self.path()).unwrap_or_else(|it| self.0.events.warn(format!("{it:#}")));
        }
        // A rename between two names of one file leaves both.
        self.discard_backup()
    }

    pub fn discard_backup(&self) -> Result<()> {
        fsx::remove(&self.backup())
    }
}

/// How the Knarr of a control program compares with this one. One that cannot tell counts as earlier.
fn compare_version(program: &Path) -> Ordering {
    let said =
        process::Command::new(program).arg("--version").timeout(Duration::from_secs(30)).run().unwrap_or_default();
    let version = |text: &str| semver::Version::parse(text.split_whitespace().last()?).ok();
    version(&said).cmp(&version(env!("CARGO_PKG_VERSION")))
}
