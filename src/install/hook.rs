//! Programs that run as an app would: its user, environment and working folder.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::Signal;

use super::account;
use super::plan::DEFAULT_LOCALE;
use crate::process::{self, Capture, Command, Orphans};
use crate::product::{Hooks, template};
use crate::service::tracked::HOOK_MARK;
use crate::service::{Manager, ServiceSpec, limits, podman, processes, run_as};
use crate::{poll, text};

/// Runs a hook to its end, and returns the end of what it printed. Nothing that it started outlives it, or this process.
pub(super) fn run(
    manager: &Manager,
    service: &ServiceSpec,
    argv: &[String],
    env: &[(String, String)],
    timeout_secs: u32,
) -> Result<String> {
    let program = argv.first().context("an empty command")?;
    let mut command = if manager.backend().runs_podman() {
        supervise_podman(manager.in_container(service, argv, env)?)?
    } else {
        native(service, argv, env)?
    };
    let printed = finish(command.env(HOOK_MARK, &service.working_dir), program, timeout_secs);
    end_leftovers(manager, service)?;
    printed
}

/// Runs a health check in the same way. It holds no lock, so it must end nothing but what it started itself.
pub(super) fn check(manager: &Manager, service: &ServiceSpec, argv: &[String], timeout_secs: u32) -> Result<()> {
    let program = argv.first().context("an empty command")?;
    let mut command = if manager.backend().runs_podman() {
        supervise_podman(podman::exec(&service.name, argv, &[]))?
    } else {
        native(service, argv, &[])?
    };
    finish(&mut command, program, timeout_secs).map(drop)
}

/// Runs the `unpack` hook, if there is one, in the release at `folder`. It has this process's account, which owns the
/// release, and none of the app's environment, whose paths still lead to the release before.
pub(super) fn unpack(app: &str, folder: &Path, hooks: &Hooks) -> Result<String> {
    let app_dir = |name: &str| {
        ensure!(name == "app_dir", "it cannot use {name}, only app_dir");
        Ok(folder.display().to_string())
    };
    let mut argv: Vec<String> =
        hooks.unpack.iter().map(|word| template::expand(word, app_dir)).collect::<Result<_>>()?;
    let Some(program) = argv.first_mut() else { return Ok(String::new()) };
    *program = folder.join(&program).display().to_string();
    let service = ServiceSpec { user: None, working_dir: folder.to_owned(), ..ServiceSpec::new(app, "") };
    finish(native(&service, &argv, &[])?.env("LANG", DEFAULT_LOCALE), &argv[0], hooks.timeout_secs)
}

/// podman leaves processes of its own behind, which tidy up after the container.
fn supervise_podman(mut command: Command) -> Result<Command> {
    command.supervise(Orphans::Keep)?;
    Ok(command)
}

fn finish(command: &mut Command, program: &str, timeout_secs: u32) -> Result<String> {
    let timeout = Duration::from_secs(timeout_secs.into());
    let mut child = command.name(program).capture(Capture::MergedPipe).timeout(timeout).spawn()?;
    let (status, tail) = child.wait_with_tail(64 << 10);
    let printed = text::last_lines(&tail, 30);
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
    command.envs(&service.env).envs(&service.secret_env).envs(env.iter().cloned());
    limits::apply(&mut command, service);
    run_as(command.supervise(Orphans::Kill)?, account.as_ref());
    Ok(command)
}

/// Kills what is left of this app's hooks, and waits until it is gone.
pub(super) fn end_leftovers(manager: &Manager, service: &ServiceSpec) -> Result<()> {
    if manager.backend().runs_podman() {
        return manager.end_in_container(service);
    }
    let mark = format!("{HOOK_MARK}={}", service.working_dir.display());
    let kill_all = || {
        let table = processes::recent();
        let marked = table.values().filter(|seen| seen.has_mark(mark.as_bytes()) && seen.process.is_alive());
        let marked: Vec<_> = marked.collect();
        // One that cannot be signalled is reported below.
        marked.iter().for_each(|seen| drop(seen.process.signal(Signal::KILL)));
        Ok(marked.is_empty())
    };
    ensure!(
        poll::try_until(Duration::from_secs(30), kill_all)?,
        "a hook of {} cannot be killed; look for processes with {mark} in their environment",
        service.name
    );
    Ok(())
}
