//! Accounts, and running a program as one.

use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::spec::ServiceSpec;
use crate::process::{self, Command};

/// An account on this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Account {
    /// Its name.
    pub name: String,
    /// Its user id.
    pub uid: u32,
    /// Its primary group.
    pub gid: u32,
    /// Its home folder.
    pub home: PathBuf,
    /// All its groups.
    pub groups: Vec<u32>,
}

impl Account {
    /// Finds an account through `getent`, since a static executable cannot load the machine's name services.
    pub fn lookup(name: &str) -> Result<Option<Self>> {
        ensure!(!name.starts_with('-'), "{name:?} cannot be an account: it starts with `-`");
        let Some(line) = Self::entry("passwd", name)? else { return Ok(None) };
        let [name, _, uid, gid, _, home, ..] = line.split(':').collect::<Vec<_>>()[..] else {
            anyhow::bail!("getent gave no passwd entry for {name}: {line:?}");
        };
        let groups = match process::find("id") {
            Some(_) => process::command("id").args(["-G", "--", name]).run()?,
            None => gid.to_owned(),
        };
        Ok(Some(Self {
            name: name.to_owned(),
            uid: uid.parse()?,
            gid: gid.parse()?,
            home: home.into(),
            groups: groups.split_whitespace().map(str::parse).collect::<Result<_, _>>()?,
        }))
    }

    /// The line for `name` in `passwd` or `group`. A small container image has no `getent`, and only the files.
    pub(crate) fn entry(database: &str, name: &str) -> Result<Option<String>> {
        if process::find("getent").is_none() {
            let lines = std::fs::read_to_string(format!("/etc/{database}")).unwrap_or_default();
            return Ok(lines.lines().find(|line| line.split(':').next() == Some(name)).map(str::to_owned));
        }
        let output = process::command("getent").args([database, name]).output()?;
        if output.status.code() == Some(2) {
            return Ok(None);
        }
        ensure!(output.status.success(), "getent cannot look up the account {name} ({})", output.status);
        Ok(Some(String::from_utf8_lossy(&output.stdout).into_owned()))
    }

    /// The account that a spec names, which must exist.
    pub(super) fn of(spec: &ServiceSpec) -> Result<Option<Self>> {
        let find = |user| Self::lookup(user)?.with_context(|| format!("the account {user} does not exist: create it"));
        spec.user.as_deref().map(find).transpose()
    }
}

/// Makes `command` run with umask 022 and, if given, as `account`: its groups, its group and its user.
pub fn run_as(command: &mut Command, account: Option<&Account>) {
    let other = account.filter(|account| account.uid != rustix::process::geteuid().as_raw()).cloned();
    let switch = move || {
        let Some(Account { uid, gid, groups, .. }) = &other else { return Ok(()) };
        // SAFETY: the pointer and length are those of a live slice.
        let failed = unsafe {
            libc::setgroups(groups.len(), groups.as_ptr()) != 0 || libc::setgid(*gid) != 0 || libc::setuid(*uid) != 0
        };
        if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    };
    // SAFETY: the closure makes system calls only, and allocates nothing.
    unsafe { command.standard_umask().pre_exec(switch) };
}
