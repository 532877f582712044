//! Programs that run as an app would: its user, environment and working folder.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::{Pid, Signal};

use super::account;
use crate::process::{self, Capture, Command};
use crate::service::{Manager, ServiceSpec, run_as};
use crate::{fsx, poll};

/// In the environment of a hook and all that it starts, so that they are found even after the installer was killed.
const MARK: &str = "KNARR_HOOK_OF";

/// Runs `argv` to its end, and returns the end of what it printed. Nothing that it started outlives it.
pub(super) fn run(
    manager: &Manager,
    service: &ServiceSpec,
    argv: &[String],
    env: &[(String, String)],
    timeout_secs: u32,
) -> Result<String> {
    let program = argv.first().context("an empty command")?;
    let contained = manager.backend().runs_podman();
    let mut command = if contained { manager.in_container(service, argv, env) } else { native(service, argv, env) }?;
    let timeout = Duration::from_secs(timeout_secs.into());
    let mut child = command.name(program).capture(Capture::Log).timeout(timeout).spawn()?;
    let status = child.wait();
    end_leftovers(manager, service)?;

    let printed = child.tail(30, 64 << 10)?;
    let shown = if printed.is_empty() { String::new() } else { format!(". It printed:\n{printed}") };
    let status = status.map_err(|error| anyhow!("{error}{shown}"))?;
    ensure!(status.success(), "{program} failed ({status}){shown}");
    Ok(printed)
}

fn native(service: &ServiceSpec, argv: &[String], env: &[(String, String)]) -> Result<Command> {
    let account = account::of(service.user.as_deref())?;
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]).current_dir(&service.working_dir);
    command.env_clear().env("PATH", process::SYSTEM_PATH);
    command
        .envs(account.iter().flat_map(|account| [("USER", account.name.as_ref()), ("HOME", account.home.as_os_str())]));
    command.envs(&service.env).envs(&service.secret_env).envs(env.iter().cloned()).env(MARK, &service.working_dir);
    run_as(&mut command, account.as_ref());
    Ok(command)
}

/// Kills what is left of this app's hooks, and waits until it is gone.
pub(super) fn end_leftovers(manager: &Manager, service: &ServiceSpec) -> Result<()> {
    if manager.backend().runs_podman() {
        return manager.end_in_container(service);
    }
    let mark = format!("{MARK}={}", service.working_dir.display());
    let marked = |folder: &std::path::PathBuf| {
        let pid = Pid::from_raw(folder.file_name()?.to_str()?.parse().ok()?)?;
        let environment = std::fs::read(folder.join("environ")).ok()?;
        environment.split(|&byte| byte == 0).any(|variable| variable == mark.as_bytes()).then_some(pid)
    };
    let kill_all = || {
        let pids: Vec<Pid> = fsx::entries("/proc".as_ref())?.iter().filter_map(marked).collect();
        for &pid in &pids {
            // It may have ended since.
            let _ = rustix::process::kill_process(pid, Signal::KILL);
        }
        Ok(pids.is_empty())
    };
    ensure!(
        poll::try_until(Duration::from_secs(30), kill_all)?,
        "a hook of {} cannot be killed; look for processes with {mark} in their environment",
        service.name
    );
    Ok(())
}
