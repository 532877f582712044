//! Programs that run as an app would: its user, environment and working folder.

use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal};

use super::account;
use crate::service::{Manager, ServiceSpec, run_as};
use crate::{fsx, process, text};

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
    // Not a pipe: a server that the hook starts would hold it open.
    let mut printed = std::fs::File::from(rustix::fs::memfd_create("hook", rustix::fs::MemfdFlags::CLOEXEC)?);
    let contained = manager.backend().runs_podman();
    let mut command = if contained { manager.in_container(service, argv, env) } else { native(service, argv, env) }?;
    command.process_group(0).stdin(Stdio::null()).stdout(printed.try_clone()?).stderr(printed.try_clone()?);

    let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
    let deadline = Instant::now() + Duration::from_secs(timeout_secs.into());
    while child.try_wait()?.is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
    let status = child.try_wait()?;
    child.kill()?;
    child.wait()?;
    end_leftovers(manager, service)?;

    let mut bytes = Vec::new();
    printed.seek(SeekFrom::Start(printed.metadata()?.len().saturating_sub(1 << 16)))?;
    printed.read_to_end(&mut bytes)?;
    let printed = text::last_lines(&bytes, 30);
    let shown = if printed.is_empty() { String::new() } else { format!(". It printed:\n{printed}") };
    let status = status.with_context(|| format!("{program} did not end within {timeout_secs} s{shown}"))?;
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
    for _ in 0..500 {
        let marked = |folder: &std::path::PathBuf| {
            let pid = Pid::from_raw(folder.file_name()?.to_str()?.parse().ok()?)?;
            let environment = std::fs::read(folder.join("environ")).ok()?;
            environment.split(|&byte| byte == 0).any(|variable| variable == mark.as_bytes()).then_some(pid)
        };
        let pids: Vec<Pid> = fsx::entries("/proc".as_ref())?.iter().filter_map(marked).collect();
        if pids.is_empty() {
            return Ok(());
        }
        for pid in pids {
            // It may have ended since.
            let _ = rustix::process::kill_process(pid, Signal::KILL);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    anyhow::bail!("a hook of {} cannot be killed; look for processes with {mark} in their environment", service.name)
}
