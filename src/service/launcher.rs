//! The shell script through which OpenRC, runit, s6-rc, dinit and init scripts all run a service.
//!
//! Each of them has its own gaps in quoting, secrets and capabilities. Behind one script the app gets the same bytes
//! and the same rights under all five, and the manager is left with what it is good at: order and supervision.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::account::Account;
use super::backend::Backend;
use super::driver;
use super::instance::{SECRETS, Service};
use super::limits;
use super::rendered::Rendered;
use super::spec::path_text;
use super::status::Status;
use super::tracked::{self, BOOT_ID, MARK, ProcessTree, RECORD};
use crate::escape::shell::{self, quote};
use crate::log::writer::{self, RUN_LOGGED};
use crate::poll;
use crate::process::{self, SYSTEM_PATH};

/// The script's name in the service's own folder.
pub const SCRIPT: &str = "launch";
/// The first lines of every script.
pub const HEADER: &str = "#!/bin/sh\n# Written by Knarr, which replaces it on every install.\n";
/// What a supervisor that follows only the main process cannot do.
pub const ORPHANS: &str =
    "children that outlive a crash of the main process are ended only when Knarr stops the service";

/// Variables that some `/bin/sh` keeps for itself.
const RESERVED: [&str; 12] =
    ["_", "BASHOPTS", "BASHPID", "EUID", "LINENO", "OPTIND", "PPID", "RANDOM", "SECONDS", "SHELLOPTS", "SHLVL", "UID"];

pub fn quote_path(path: &Path) -> Result<String> {
    path_text(path).map(quote)
}

fn exports(variables: &BTreeMap<String, String>) -> Result<String> {
    let line = |(name, value): (&String, &String)| {
        ensure!(
            !RESERVED.contains(&name.as_str()),
            "a secret reaches this service through a shell, which keeps the variable {name} for itself: rename it"
        );
        Ok(format!("export {name}={}\n", quote(value)))
    };
    variables.iter().map(line).collect()
}

/// A line that ends the script unless something is mounted at `path`.
fn require_mount(path: &Path) -> Result<String> {
    let text = path_text(path)?;
    let listed = quote(&text.replace('\\', "\\134").replace(' ', "\\040"));
    let complaint = quote(&format!("not started: the disk with its data is not mounted at {text}"));
    Ok(format!(
        "cut -d' ' -f5 /proc/self/mountinfo | grep -qxF {listed} || {{ printf '%s\\n' {complaint}; sleep 2; exit 1; }}\n"
    ))
}

/// The shell command that runs the script.
pub fn command(service: Service) -> Result<String> {
    Ok(format!("/bin/sh {}", quote_path(&service.own(SCRIPT))?))
}

/// Adds the script and its secrets to a manager's own files.
pub fn add(service: Service, rendered: &mut Rendered) -> Result<()> {
    let spec = service.spec;
    spec.check_native()?;
    let record = quote_path(&service.own(RECORD))?;
    let become_user = match &spec.user {
        None => format!("env -i PATH={SYSTEM_PATH} HOME=~root"),
        Some(user) => {
            let low = " --inh-caps +net_bind_service --ambient-caps +net_bind_service";
            let low = if spec.binds_low_port() { low } else { "" };
            let sealed = if spec.is_hardened_by("NoNewPrivileges") { " --no-new-privs" } else { "" };
            format!("setpriv --reuid {user} --regid \"$(id -g {user})\" --init-groups --reset-env{sealed}{low}")
        }
    };
    let (open_secrets, read_secrets) = match spec.secret_env.is_empty() {
        true => (String::new(), String::new()),
        false => (
            format!(" 3<{}", quote_path(&service.own(SECRETS))?),
            format!("eval \"$(PATH={SYSTEM_PATH} cat <&3)\"\nexec 3<&-\n"),
        ),
    };
    let (reserved, plain): (BTreeMap<_, _>, _) =
        spec.env.clone().into_iter().partition(|(name, _)| RESERVED.contains(&name.as_str()));
    // env sets what a shell cannot.
    let mut words: Vec<String> = reserved.iter().map(|(name, value)| format!("{name}={value}")).collect();
    if !words.is_empty() {
        words.insert(0, "/usr/bin/env".to_owned());
        ensure!(!spec.exec.contains('='), "this manager cannot set {} for a program with `=` in its path", words[1]);
    }
    words.extend(spec.argv().map(str::to_owned));
    let script = format!(
        r#"{HEADER}set -e
umask 022
export PATH={SYSTEM_PATH}
if [ $# = 0 ]; then
    # As root: record this process, then come back as the service's user.
    record={record}
    {{
        cat {BOOT_ID} /proc/$$/stat
        if grep -qsf {BOOT_ID} "$record"; then echo restarted; fi
    }} >"$record.new"
    mv -f "$record.new" "$record"
{open_files}    # A supervisor that was started with `&` passes on an ignored INT and QUIT. Not every env can undo that.
    fresh=--default-signal
    env $fresh true 2>/dev/null || fresh=
    exec env $fresh {become_user} /bin/sh "$0" app </dev/null{open_secrets}
fi
if [ "$1" = app ]; then
    umask 027
    exec >>{log} 2>&1
    umask 022
    # Come back once more, behind the program that puts a time on each line and rotates the log.
    if {writer} --version >/dev/null 2>&1; then
        exec {writer} {RUN_LOGGED} {log} /bin/sh "$0" logged
    fi
fi
{mounts}cd {folder}
{read_secrets}{variables}export {MARK}={record}
exec {argv}
"#,
        open_files = limits::shell_line(spec),
        log = quote_path(&service.log())?,
        writer = quote_path(&writer::program(service.layout))?,
        mounts = spec.mounts.iter().map(|mount| require_mount(mount)).collect::<Result<String>>()?,
        folder = quote_path(spec.folder())?,
        variables = exports(&plain)?,
        argv = shell::join(&words),
    );
    rendered.file(service.own(SCRIPT), 0o644, script);
    rendered.notes.extend(limits::unsupported(service.backend, spec));
    if !spec.secret_env.is_empty() {
        rendered.secret_file(service.own(SECRETS), exports(&spec.secret_env)?);
    }
    Ok(())
}

/// What keeps `backend` from being used. `absent` is the reason if it does not run.
pub fn problems(backend: Backend, programs: &[&str], absent: Option<&str>) -> Vec<String> {
    let mut problems = driver::lacks(backend, true, programs);
    // BusyBox has a setpriv that cannot change the user.
    if !process::command("setpriv").args(["--reset-env", "true"]).succeeds() {
        problems.push(format!("{backend} services need setpriv from util-linux 2.33 or later: install it"));
    }
    problems.extend(absent.map(|reason| format!("{reason}: start it, or choose another --service-manager")));
    problems
}

/// Starts a service that is not running with the manager's `up`, after its `down` has cleared any remains.
pub fn start(service: Service, down: impl FnOnce() -> Result<()>, up: impl FnOnce() -> Result<()>) -> Result<()> {
    if matches!(tracked::status(service), Status::Running { .. }) {
        return Ok(());
    }
    stop(service, down)?;
    let account = Account::of(service.spec)?;
    super::logs::open(service, account.as_ref())?;
    up()?;
    let launched = poll::until(Duration::from_secs(60), || tracked::main_process(service).is_some());
    ensure!(launched, "it was not launched within a minute: see the log of {}", service.backend);
    Ok(())
}

/// Stops a service. The manager's `down` sends the stop signal and ends supervision; what stays is killed.
pub fn stop(service: Service, down: impl FnOnce() -> Result<()>) -> Result<()> {
    let tree = ProcessTree::of(service);
    down()?;
    tree.end()
}

/// The status, given a way to ask whether the manager wants the service up.
pub fn status(service: Service, wanted: impl FnOnce() -> bool) -> Status {
    match tracked::status(service) {
        Status::Failed(_) if !wanted() => Status::Stopped,
        status => status,
    }
}
