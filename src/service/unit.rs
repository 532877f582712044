//! What systemd's unit files and Quadlet's are made of.

use std::fmt::{Display, Write};

use anyhow::Result;

use super::hardening::{FILTERS, PRIVILEGED};
use super::spec::{ServiceSpec, path_text};
use crate::escape;

/// A unit file being written.
pub struct Unit(pub String);

impl Unit {
    /// A unit with its `[Unit]` section.
    pub fn new(spec: &ServiceSpec) -> Result<Self> {
        let mut unit = Self("# Written by Knarr, which replaces it on every install.\n".to_owned());
        unit.section("Unit");
        unit.set("Description", escape::systemd::text(&spec.title()));
        unit.set("After", "network.target");
        for other in &spec.after {
            // Not `Requires`, which would stop this service whenever the other is stopped.
            unit.set("Wants", format_args!("{other}.service"));
            unit.set("After", format_args!("{other}.service"));
        }
        unit.set("StartLimitIntervalSec", 0);
        for mount in &spec.mounts {
            let mount = path_text(mount)?;
            unit.set("RequiresMountsFor", escape::systemd::quote(mount));
            unit.set("AssertPathIsMountPoint", escape::systemd::bare_path(mount)?);
        }
        Ok(unit)
    }

    /// Restarts the service whenever it exits by itself.
    pub fn supervise(&mut self, spec: &ServiceSpec) -> Result<()> {
        self.set("Restart", "always");
        self.set("RestartSec", 2);
        // Shells and Java answer a signal with this status, which would list a stopped service as failed.
        self.set("SuccessExitStatus", 128 + super::spec::signal(&spec.stop.signal)?.as_raw());
        Ok(())
    }

    pub fn section(&mut self, name: &str) {
        let _ = writeln!(self.0, "\n[{name}]");
    }

    pub fn set(&mut self, key: &str, value: impl Display) {
        let _ = writeln!(self.0, "{key}={value}");
    }
}

/// The hardening settings for `spec`, under a manager that is root's or not.
pub fn hardening(spec: &ServiceSpec, privileged: bool) -> Vec<(&'static str, &'static str)> {
    let paths = spec.readable.iter().chain(&spec.writable).map(AsRef::as_ref);
    let in_home = paths
        .chain([spec.folder(), spec.exec.as_ref()])
        .any(|path| ["/home", "/root", "/run/user"].iter().any(|home| path.starts_with(home)));
    let mut settings = Vec::new();
    for &(name, value) in FILTERS.iter().chain(PRIVILEGED.iter().filter(|_| privileged)) {
        match name {
            _ if !spec.is_hardened_by(name) => {}
            "CapabilityBoundingSet" if spec.binds_low_port() => settings.push((name, "CAP_NET_BIND_SERVICE")),
            "ProtectHome" if in_home => settings.push((name, "read-only")),
            // A C library falls back from a new system call only on this error, and systemd 239 does not know `clone3`.
            "SystemCallFilter" => settings.extend([(name, value), ("SystemCallErrorNumber", "ENOSYS")]),
            _ => settings.push((name, value)),
        }
    }
    settings
}
