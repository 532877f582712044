//! The sandbox that a systemd service gets unless it asks for less.
//!
//! Two usual settings are left out. `MemoryDenyWriteExecute` breaks every JIT, and `PrivateTmp` hides a database's
//! socket in `/tmp` from the apps, hooks and health checks that use it.

use anyhow::{Result, ensure};

use super::ServiceSpec;

/// Settings that any user's manager can apply.
const FILTERS: [(&str, &str); 8] = [
    ("NoNewPrivileges", "yes"),
    ("LockPersonality", "yes"),
    ("RestrictAddressFamilies", "AF_UNIX AF_INET AF_INET6 AF_NETLINK"),
    ("RestrictNamespaces", "yes"),
    ("RestrictRealtime", "yes"),
    ("RestrictSUIDSGID", "yes"),
    ("SystemCallArchitectures", "native"),
    ("SystemCallFilter", "@system-service"),
];

/// Settings that take privileges to apply.
const PRIVILEGED: [(&str, &str); 12] = [
    ("CapabilityBoundingSet", ""),
    ("PrivateDevices", "yes"),
    ("ProtectClock", "yes"),
    ("ProtectControlGroups", "yes"),
    ("ProtectHome", "yes"),
    ("ProtectHostname", "yes"),
    ("ProtectKernelLogs", "yes"),
    ("ProtectKernelModules", "yes"),
    ("ProtectKernelTunables", "yes"),
    ("ProtectProc", "invisible"),
    ("ProtectSystem", "strict"),
    ("RemoveIPC", "yes"),
];

/// Checks an entry of `relax`: `all`, or the name of a systemd setting that Knarr applies.
pub fn check_relax(setting: &str) -> Result<()> {
    let known = || FILTERS.iter().chain(&PRIVILEGED).map(|known| known.0).chain(["all"]);
    ensure!(
        known().any(|name| name == setting),
        "`{setting}` is no hardening that can be relaxed; {}",
        crate::text::suggest(setting, known())
    );
    Ok(())
}

pub(super) fn applies(spec: &ServiceSpec, setting: &str) -> bool {
    !spec.relax.iter().any(|relaxed| relaxed == "all" || relaxed == setting)
}

/// The settings for `spec`, under a manager that is root's or not.
pub(super) fn settings(spec: &ServiceSpec, privileged: bool) -> Vec<(&'static str, &'static str)> {
    let paths = spec.readable.iter().chain(&spec.writable).map(AsRef::as_ref);
    let in_home = paths
        .chain([spec.folder(), spec.exec.as_ref()])
        .any(|path| ["/home", "/root", "/run/user"].iter().any(|home| path.starts_with(home)));
    let mut settings = Vec::new();
    for &(name, value) in FILTERS.iter().chain(PRIVILEGED.iter().filter(|_| privileged)) {
        match name {
            _ if !applies(spec, name) => {}
            "CapabilityBoundingSet" if spec.binds_low_port() => settings.push((name, "CAP_NET_BIND_SERVICE")),
            "ProtectHome" if in_home => settings.push((name, "read-only")),
            // Runtimes try new system calls and cope with a refusal, but not with being killed.
            "SystemCallFilter" => settings.extend([(name, value), ("SystemCallErrorNumber", "EPERM")]),
            _ => settings.push((name, value)),
        }
    }
    settings
}
