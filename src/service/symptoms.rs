//! Which hardening may have stopped a service, going by the errors in its log.

use super::backend::Backend;
use super::spec::ServiceSpec;
use super::unit;

/// Words that are all on one line, in small letters, and the settings that cause them. The first row that fits counts.
const SYMPTOMS: &[(&[&str], &[&str])] = &[
    (&["no new privileges"], &["NoNewPrivileges"]),
    (&["status=31/sys"], &["SystemCallArchitectures"]),
    (&["bad system call"], &["SystemCallArchitectures"]),
    (&["address family not supported"], &["RestrictAddressFamilies"]),
    (&["read-only file system", "/sys/fs/cgroup"], &["ProtectControlGroups"]),
    (&["read-only file system", "/sys/"], &["ProtectKernelTunables"]),
    (&["read-only file system", "/home/"], &["ProtectHome", "ProtectSystem"]),
    (&["read-only file system"], &["ProtectSystem"]),
    (&["permission denied", "/home"], &["ProtectHome"]),
    (&["permission denied", "/root"], &["ProtectHome"]),
    (&["no such file", "/dev/"], &["PrivateDevices"]),
    (&["operation not permitted", "unshare"], &["RestrictNamespaces"]),
    (&["operation not permitted", "namespace"], &["RestrictNamespaces"]),
    (&["operation not permitted", "sched"], &["RestrictRealtime"]),
    (&["operation not permitted", "chmod"], &["RestrictSUIDSGID"]),
    (&["operation not permitted"], &["CapabilityBoundingSet"]),
    (&["function not implemented"], &["SystemCallFilter"]),
];

/// What to try for a service that has failed with this log, if an error in it is one that its hardening causes.
pub(crate) fn advice(spec: &ServiceSpec, backend: Backend, log: &str) -> Option<String> {
    let applied = applied(spec, backend);
    let advise = |line: &str| {
        let line = line.to_lowercase();
        let has = |word: &&str| line.contains(word);
        if has(&"permission denied") && ["bind", "listen"].iter().any(has) && !spec.binds_low_port() {
            return Some("If it binds a port below 1024, `ports` in the manifest must list that port.".to_owned());
        }
        let (_, causes) = SYMPTOMS.iter().find(|(words, _)| words.iter().all(has))?;
        let causes: Vec<&str> = causes.iter().copied().filter(|cause| applied.contains(cause)).collect();
        let names = causes.join(" or ");
        (!causes.is_empty()).then(|| {
            format!("The hardening {names} causes such an error. If the app needs what that forbids, give it `relax: {causes:?}` in the manifest.")
        })
    };
    log.lines().rev().find_map(advise)
}

/// The settings that are in force under `backend`.
fn applied(spec: &ServiceSpec, backend: Backend) -> Vec<&'static str> {
    let known: &[&str] = match backend {
        Backend::SystemdSystem | Backend::SystemdUser => {
            let settings = unit::hardening(spec, backend == Backend::SystemdSystem);
            return settings.into_iter().map(|(name, _)| name).collect();
        }
        Backend::Detached | Backend::WindowsService => &[],
        Backend::Kubernetes => &["NoNewPrivileges", "CapabilityBoundingSet", "SystemCallFilter"],
        Backend::Oci | Backend::Quadlet => &["NoNewPrivileges", "CapabilityBoundingSet"],
        _ => &["NoNewPrivileges"],
    };
    let unprivileged = spec.user.as_ref().is_some_and(|user| user != "root");
    let holds = |name: &&str| spec.is_hardened_by(name) && (unprivileged || *name != "CapabilityBoundingSet");
    known.iter().copied().filter(holds).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_hardening_that_is_in_force_is_blamed() {
        let mut spec = ServiceSpec::new("web", "/bin/web");
        let log = "touch: cannot touch '/srv/x': Read-only file system\nweb.service: Failed with result 'exit-code'.";
        assert!(advice(&spec, Backend::SystemdSystem, log).unwrap().contains(r#"`relax: ["ProtectSystem"]`"#));
        assert_eq!(advice(&spec, Backend::SystemdSystem, "no licence"), None);
        assert_eq!(advice(&spec, Backend::SystemdUser, log), None);
        assert_eq!(advice(&spec, Backend::Detached, log), None);
        spec.relax.push("ProtectSystem".to_owned());
        assert_eq!(advice(&spec, Backend::SystemdSystem, log), None);
    }

    #[test]
    fn a_low_port_must_be_listed_in_either_protocol() {
        let (mut spec, log) = (ServiceSpec::new("web", "/bin/web"), "listen udp :514: bind: permission denied");
        assert!(advice(&spec, Backend::Runit, log).unwrap().contains("`ports`"));
        spec.udp_ports.push(514);
        assert_eq!(advice(&spec, Backend::Runit, log), None);
    }

    #[test]
    fn every_cause_can_be_relaxed() {
        let mut causes = SYMPTOMS.iter().flat_map(|(_, causes)| *causes);
        causes.try_for_each(|cause| crate::service::hardening::check_relax(cause)).unwrap();
    }
}
