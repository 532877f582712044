//! System accounts for apps and virtual machines.

use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::process::{self, command};
use crate::service::Account;

/// Makes a system account with a group of its own, unless the name exists.
pub(crate) fn create(name: &str, home: &Path) -> Result<()> {
    if Account::lookup(name)?.is_some() {
        return Ok(());
    }
    let shell = process::find("nologin").unwrap_or_else(|| "/bin/false".into());
    let has_group = Account::entry("group", name)?.is_some();
    if process::find("useradd").is_some() {
        let group: &[&str] = if has_group { &["--gid", name] } else { &["--user-group"] };
        let options = ["--system", "--no-create-home", "--home-dir"];
        command("useradd").args(options).arg(home).arg("--shell").arg(shell).args(group).arg(name).run()?;
    } else if process::find("adduser").is_none() && super::container::is_here() {
        add_by_hand(name, home, &shell)?;
    } else {
        // BusyBox.
        if !has_group {
            command("addgroup").args(["-S", name]).run()?;
        }
        command("adduser").args(["-S", "-D", "-H", "-G", name, "-h"]).arg(home).arg("-s").arg(shell).arg(name).run()?;
    }
    Ok(())
}

/// The files that are all there is to accounts in a small container image.
const DATABASES: [&str; 2] = ["/etc/group", "/etc/passwd"];

fn add_by_hand(name: &str, home: &Path, shell: &Path) -> Result<()> {
    let known = DATABASES.map(|file| std::fs::read_to_string(file).unwrap_or_default());
    let taken = |id: &u32| known.iter().any(|lines| lines.contains(&format!(":{id}:")));
    let id = (100..1000).rev().find(|id| !taken(id)).context("no system account number is free")?;
    let lines = [format!("{name}:x:{id}:"), format!("{name}:x:{id}:{id}::{}:{}", home.display(), shell.display())];
    DATABASES.iter().zip(lines).try_for_each(|(file, line)| rewrite(file, name, Some(&line)))
}

/// Replaces the line of `name`.
fn rewrite(file: &str, name: &str, line: Option<&str>) -> Result<()> {
    let known = if Path::new(file).exists() { fs_err::read_to_string(file)? } else { String::new() };
    let lines = known.lines().filter(|other| other.split(':').next() != Some(name)).chain(line);
    // In place, since podman may have mounted the file.
    Ok(fs_err::write(file, lines.map(|line| format!("{line}\n")).collect::<String>())?)
}

pub(crate) fn remove(name: &str) -> Result<()> {
    match ["userdel", "deluser"].into_iter().find(|program| process::find(program).is_some()) {
        _ if Account::lookup(name)?.is_none() => Ok(()),
        Some(program) => command(program).arg(name).run().map(drop),
        None if !super::container::is_here() => bail!("neither userdel nor deluser is on PATH: install one"),
        None => DATABASES.iter().try_for_each(|file| rewrite(file, name, None)),
    }
}

/// The account that a service runs as, if it has one.
pub(super) fn of(user: Option<&str>) -> Result<Option<Account>> {
    let find =
        |name| Account::lookup(name)?.with_context(|| format!("the account {name} is gone; run `install` to repair"));
    user.map(find).transpose()
}
