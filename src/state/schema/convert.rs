//! The stored forms of the types that lie below `state`. A type above it has its conversion beside its definition.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};

use super::stored::{Stored, stored_enum, stored_struct};
use super::v1;
use crate::module::{self, Action};
use crate::net::Protocol;
use crate::product::cluster::ClusterSpec;
use crate::product::compose::{ComposeService, ComposeSpec};
use crate::product::manifest::Limits;
use crate::product::{
    CertificateSpec, ComponentSpec, Constraint, DiskFormat, FileSource, Firmware, Forward, Health, Hooks, ImageSpec,
    KeyChanges, KvmSpec, MachineSpec, ModuleSpec, OciSpec, Placement, Probe, Product, RedfishSpec, Reload,
    Requirements, ResourceLimits, Runtime, Settings, SshSpec, Stop, TerraformSpec, ValueSpec, Version,
};
use crate::service::kubernetes::{Access, Pod};
use crate::service::{Backend, ServiceSpec};
use crate::text::Bytes;
use crate::trust::{Policy, TrustedKey};

stored_enum!(Bytes => v1::Bytes { Text(text), Binary(bytes) });

impl Stored for Version {
    type Form = String;

    fn to_stored(&self) -> String {
        self.to_string()
    }

    fn from_stored(text: String) -> Self {
        Self::unchecked(text)
    }
}

stored_struct!(Policy => v1::Trust { keys, threshold, revoked });
stored_struct!(TrustedKey => v1::TrustedKey { fingerprint, comment });

stored_struct!(Product => v1::Product {
    name, version, upgrades_from, machines, apps, images, modules, values, requires, keys, uses_filters
});
stored_struct!(ComponentSpec => v1::AppSpec {
    name, exec, image, user, args, env, ports, port_templates, health, files, hooks, after, stop, limits, relax, owns,
    transient, writes, reload, reaches, compose, cluster
});
stored_struct!(ClusterSpec => v1::ClusterSpec { chart, variables, typed, images, kinds, namespaces, exposure, timeout_secs });
stored_struct!(ComposeSpec => v1::ComposeSpec {
    project, files, profiles, variables, services, external_volumes, external_networks, carries_program, carries_engine,
    api_version, image_bytes, timeout_secs
});
stored_struct!(ComposeService => v1::ComposeService {
    reference, image, image_id, digest, variables, env, value_of, mounts, writes, tied_to, is_one_shot, host_paths,
    privileges
});
stored_struct!(Health => v1::Health { probe, timeout_secs, port_template, host });
stored_enum!(Probe => v1::Probe { Http { port, path, tls }, Tcp { port }, Exec { argv } });
stored_enum!(FileSource => v1::FileSource { Template(text), Value(name) });
stored_struct!(Hooks => v1::Hooks { unpack, check, init, migrate, configure, timeout_secs });
stored_enum!(Reload => v1::Reload { Signal(name), Command(argv) });
stored_struct!(Stop => v1::Stop { signal, timeout_secs });
stored_struct!(ResourceLimits => v1::ResourceLimits { open_files, memory_mib });
stored_struct!(ImageSpec => v1::ImageSpec { digest, index, pulled });
stored_struct!(ValueSpec => v1::ValueSpec {
    help, default, secret, generate, length, file, optional, constraint, certificate
});
stored_struct!(CertificateSpec => v1::CertificateSpec { names });
stored_enum!(Constraint => v1::Constraint { Port, Number { min, max }, Choice { of }, Pattern(pattern) });
stored_struct!(Requirements => v1::Requirements { os, memory_mib, disk_mib, commands, sysctls });
stored_struct!(KeyChanges => v1::KeyChanges { introduce, retire });

stored_struct!(ModuleSpec => v1::ModuleSpec { runtime, on, read, write, secrets, run, limits });
stored_enum!(Runtime => v1::ModuleRuntime { Wasm, Native });
stored_enum!(Placement => v1::Placement { Machine, Host });
stored_struct!(Limits => v1::Limits { fuel, memory_mib, timeout_secs });
stored_struct!(module::Request => v1::ModuleRequest { kind, action, step, vars, data });
stored_enum!(Action => v1::ModuleAction { Plan, Apply, Undo });

stored_enum!(MachineSpec => v1::MachineSpec { Kvm(spec), Redfish(spec), Oci(spec), Terraform(spec), Ssh(spec) });
stored_struct!(SshSpec => v1::SshSpec { settings });
stored_struct!(KvmSpec => v1::KvmSpec { format, firmware, kernel, initrd, cmdline, settings });
stored_enum!(DiskFormat => v1::DiskFormat { Raw, Qcow2 });
stored_enum!(Firmware => v1::Firmware { Bios, Uefi });
stored_struct!(RedfishSpec => v1::RedfishSpec { iso_sha256, settings });
stored_struct!(OciSpec => v1::OciSpec { image, settings });
stored_struct!(TerraformSpec => v1::TerraformSpec { variables, built_in, ssh, settings });
stored_struct!(Settings => v1::Settings {
    memory_mib, cpus, data_gib, boot_timeout_secs, publish, bridge, address, gateway, dns, own
});

impl Stored for Forward {
    type Form = v1::Forward;

    fn to_stored(&self) -> v1::Forward {
        let (host, ipv6) = match self.host {
            SocketAddr::V4(host) => (host, None),
            SocketAddr::V6(host) => (SocketAddrV4::new(Ipv4Addr::LOCALHOST, host.port()), Some(*host.ip())),
        };
        v1::Forward { host, guest: self.guest, ipv6, udp: !self.protocol.is_tcp() }
    }

    fn from_stored(v1::Forward { host, guest, ipv6, udp }: v1::Forward) -> Self {
        let host = ipv6.map_or(host.into(), |ip| (ip, host.port()).into());
        Self { host, guest, protocol: if udp { Protocol::Udp } else { Protocol::Tcp } }
    }
}

stored_enum!(Backend => v1::Manager {
    SystemdSystem, SystemdUser, OpenRc, Runit, S6Rc, Dinit, SysV, Oci, Quadlet, WindowsService, Kubernetes, Detached
});
stored_struct!(ServiceSpec => v1::Service {
    name, description, exec, args, env, secret_env, user, working_dir, writable, readable, log_dir, ports, udp_ports,
    after, stop, health, limits, relax, image, volumes, mounts, pod
});
stored_struct!(Pod => v1::Pod {
    replicas, storage, storage_class, access_mode, service_type, rollout_timeout_secs, files, identity_dir, pull_secret,
    resources, user
});
stored_struct!(Access => v1::ClusterAccess { kubeconfig, context, namespace });

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_forward_comes_back_whole_and_has_the_ipv4_address_that_release_1_reads() {
        for (text, host) in [("0.0.0.0:80", "0.0.0.0:80"), ("[2001:db8::1]:514:5140/udp", "127.0.0.1:514")] {
            let forward: Forward = text.parse().unwrap();
            let stored = serde_json::to_value(forward.to_stored()).unwrap();
            assert_eq!(stored["host"], host);
            assert_eq!(Forward::from_stored(serde_json::from_value(stored).unwrap()), forward);
        }
    }
}
