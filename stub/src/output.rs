//! Standard output and standard error. A reader that has gone, as after `| head`, is no failure.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write, stderr, stdout};

use anyhow::{Context, Result};
use console::style;

/// Writes a command's result.
pub fn print(result: impl AsRef<[u8]>) -> Result<()> {
    judge(write(result.as_ref()))
}

pub(crate) fn write(bytes: &[u8]) -> io::Result<()> {
    let mut out = stdout().lock();
    out.write_all(bytes).and_then(|()| out.flush())
}

pub(crate) fn judge(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Writes a line to standard error.
pub fn note(line: impl Display) {
    let _ = writeln!(stderr(), "{line}");
}

/// A [`note`] of something that stops nothing.
pub fn warning(message: impl Display) {
    note(format_args!("{} {message}", style("warning:").for_stderr().yellow().bold()));
}

/// A [`note`] of a failure, with its causes.
pub fn error(message: impl Display) {
    note(format_args!("{} {message:#}", style("error:").for_stderr().red().bold()));
}
