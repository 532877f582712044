//! `NAME-ctl`: the copy of the stub that operates an installed product.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::machine::Host;
use crate::{fsx, process};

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

    fn is_outdated(&self) -> Result<bool> {
        let Some(stub) = &self.0.stub else { return Ok(false) };
        Ok(self.is_missing() || fs_err::read(self.path())? != stub.bytes())
    }

    /// Makes it this program's stub.
    pub fn install(&self) -> Result<()> {
        match &self.0.stub {
            Some(stub) if self.is_outdated()? => {
                fsx::write(&self.path(), 0o755, stub.bytes()).context("cannot install the control program")
            }
            _ => Ok(()),
        }
    }

    /// Before a journal is written: the installed program may be too old to read it, and an operator will turn to
    /// `NAME-ctl` if the transaction is interrupted. So this one takes its place, and the other is kept.
    pub fn take_over(&self) -> Result<()> {
        if !process::is_executable(&self.path()) || !self.is_outdated()? {
            return Ok(());
        }
        if !self.has_backup() {
            fs_err::hard_link(self.path(), self.backup())?;
        }
        self.install()
    }

    /// Undoes [`take_over`](Self::take_over). It needs no free space.
    pub fn restore_backup(&self) -> Result<()> {
        if self.has_backup() {
            fsx::rename(&self.backup(), &self.path())?;
        }
        // A rename between two names of one file leaves both.
        self.discard_backup()
    }

    pub fn discard_backup(&self) -> Result<()> {
        fsx::remove(&self.backup())
    }
}
