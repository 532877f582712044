//! The sandbox that a systemd service gets unless it asks for less.
//!
//! Two usual settings are left out. `MemoryDenyWriteExecute` breaks every JIT, and `PrivateTmp` hides a database's
//! socket in `/tmp` from the apps, hooks and health checks that use it.

use anyhow::{Result, ensure};

/// Settings that any user's manager can apply.
pub(super) const FILTERS: [(&str, &str); 8] = [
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
pub(super) const PRIVILEGED: [(&str, &str); 12] = [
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
