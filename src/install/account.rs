//! System accounts for apps.

use std::path::Path;

use anyhow::{Context, Result};

use crate::process::{self, command, run};
use crate::service::Account;

/// Makes a system account with a group of its own, unless the name exists.
pub(super) fn create(name: &str, home: &Path) -> Result<()> {
    if Account::lookup(name)?.is_some() {
        return Ok(());
    }
    let shell = process::find("nologin").unwrap_or_else(|| "/bin/false".into());
    let has_group = run(command("getent").args(["group", name])).is_ok();
    if process::find("useradd").is_some() {
        let group: &[&str] = if has_group { &["--gid", name] } else { &["--user-group"] };
        let options = ["--system", "--no-create-home", "--home-dir"];
        run(command("useradd").args(options).arg(home).arg("--shell").arg(shell).args(group).arg(name))?;
    } else {
        // BusyBox.
        if !has_group {
            run(command("addgroup").args(["-S", name]))?;
        }
        run(command("adduser").args(["-S", "-D", "-H", "-G", name, "-h"]).arg(home).arg("-s").arg(shell).arg(name))?;
    }
    Ok(())
}

pub(super) fn remove(name: &str) -> Result<()> {
    if Account::lookup(name)?.is_some() {
        run(command(if process::find("userdel").is_some() { "userdel" } else { "deluser" }).arg(name))?;
    }
    Ok(())
}

/// The account that a service runs as, if it has one.
pub(super) fn of(user: Option<&str>) -> Result<Option<Account>> {
    let find =
        |name| Account::lookup(name)?.with_context(|| format!("the account {name} is gone; run `install` to repair"));
    user.map(find).transpose()
}
