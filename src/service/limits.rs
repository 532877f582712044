//! A service's resource limits: who cannot enforce which, and how a plain process gets them.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities};

use super::backend::Backend;
use super::spec::ServiceSpec;
use crate::process::Command;

/// A note for each limit that this manager has no way to set.
pub(crate) fn unsupported(backend: Backend, spec: &ServiceSpec) -> Vec<String> {
    let sets_files = !matches!(backend, Backend::Kubernetes | Backend::WindowsService);
    let limits = [
        ("open_files", spec.limits.open_files, sets_files),
        ("memory_mib", spec.limits.memory_mib, has_cgroup(backend)),
    ];
    let note = |(field, limit, is_set): (&str, Option<u32>, bool)| {
        let limit = limit.filter(|_| !is_set)?;
        Some(format!("{backend} cannot enforce `{field}: {limit}`, so {} runs without that limit", spec.name))
    };
    limits.into_iter().filter_map(note).collect()
}

/// A warning for each limit that the manager can set, but not on the machine that this process runs on.
pub(crate) fn unavailable(backend: Backend, spec: &ServiceSpec) -> Vec<String> {
    let (name, mut warnings) = (&spec.name, Vec::new());
    let otherwise = |outcome| if backend.runs_podman() { "podman may refuse to start it" } else { outcome };
    if let Some(wanted) = spec.limits.open_files.filter(|&wanted| u64::from(wanted) > most_open_files()) {
        warnings.push(format!(
            "{name} asks for `open_files: {wanted}`, but this run can give a process only {}, so {}; raise the hard \
             limit (`ulimit -Hn`) or fs.nr_open",
            most_open_files(),
            otherwise("it may get fewer")
        ));
    }
    if let Some(mib) = spec.limits.memory_mib.filter(|_| has_cgroup(backend) && !has_memory_controller()) {
        warnings.push(format!(
            "{name} has `memory_mib: {mib}`, but no memory controller of cgroups is there for it, so {}",
            otherwise("it runs without that limit")
        ));
    }
    warnings
}

fn has_cgroup(backend: Backend) -> bool {
    backend.runs_images() || matches!(backend, Backend::SystemdSystem | Backend::SystemdUser)
}

/// A user's services have only the controllers of version 2 that are delegated to the user's manager.
fn has_memory_controller() -> bool {
    let lists_it = |folder: &str| {
        let listed = std::fs::read_to_string(format!("/sys/fs/cgroup/{folder}/cgroup.controllers"));
        listed.is_ok_and(|listed| listed.split_whitespace().any(|controller| controller == "memory"))
    };
    match rustix::process::geteuid().as_raw() {
        0 => lists_it("") || std::path::Path::new("/sys/fs/cgroup/memory").exists(),
        user => lists_it(&format!("user.slice/user-{user}.slice/user@{user}.service")),
    }
}

/// The highest limit on open files that this process can give a child.
fn most_open_files() -> u64 {
    let may_raise = capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_RESOURCE));
    let kernel = || std::fs::read_to_string("/proc/sys/fs/nr_open").ok()?.trim().parse().ok();
    may_raise.then(kernel).flatten().or(getrlimit(Resource::Nofile).maximum).unwrap_or(u64::MAX)
}

/// Gives a child the service's limit on open files or, as systemd does, the nearest that it can have. This must come
/// before the change of user.
pub(crate) fn apply(command: &mut Command, spec: &ServiceSpec) {
    let Some(wanted) = spec.limits.open_files else { return };
    let set = |files| setrlimit(Resource::Nofile, Rlimit { current: files, maximum: files });
    let limit = move || Ok(set(Some(wanted.into())).or_else(|_| set(getrlimit(Resource::Nofile).maximum))?);
    // SAFETY: the closure makes system calls only, and allocates nothing.
    unsafe { command.pre_exec(limit) };
}

/// The same as a line of a shell script.
pub(super) fn shell_line(spec: &ServiceSpec) -> String {
    let line = |files| format!("    ulimit -n {files} 2>/dev/null || ulimit -n \"$(ulimit -H -n)\"\n");
    spec.limits.open_files.map(line).unwrap_or_default()
}
