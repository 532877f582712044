//! Machines, as the manifest describes them and as a site records them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv6Addr, SocketAddrV4};

use serde::{Deserialize, Serialize};

use super::app::{Manager, Service};

#[derive(Serialize, Deserialize)]
pub enum MachineSpec {
    Kvm(KvmSpec),
    Redfish(RedfishSpec),
    Oci(OciSpec),
    Terraform(TerraformSpec),
    Ssh(SshSpec),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct KvmSpec {
    pub format: DiskFormat,
    pub firmware: Firmware,
    pub kernel: bool,
    pub initrd: bool,
    pub cmdline: Option<String>,
    pub settings: BTreeMap<String, String>,
}

#[derive(Default, Serialize, Deserialize)]
pub enum DiskFormat {
    #[default]
    Raw,
    Qcow2,
}

#[derive(Default, Serialize, Deserialize)]
pub enum Firmware {
    #[default]
    Bios,
    Uefi,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RedfishSpec {
    pub iso_sha256: String,
    pub settings: BTreeMap<String, String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OciSpec {
    pub image: String,
    pub settings: BTreeMap<String, String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TerraformSpec {
    pub variables: BTreeMap<String, String>,
    pub built_in: BTreeSet<String>,
    pub ssh: bool,
    pub settings: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub struct SshSpec {
    pub settings: BTreeMap<String, String>,
}

/// `machine.json` in a machine's folder: the machine that last used it.
#[derive(Default, Serialize, Deserialize)]
pub struct MachineRecord {
    pub machine: Option<Machine>,
}

#[derive(Serialize, Deserialize)]
pub enum Machine {
    Redfish(Box<Redfish>),
    Kvm(Box<Kvm>),
    Oci(Box<Oci>),
    Terraform(Box<Terraform>),
    /// Release 1 does not know it, so a state has it in `servers`.
    Ssh(Box<Server>),
}

#[derive(Serialize, Deserialize)]
pub struct Kvm {
    pub name: String,
    pub system: String,
    pub spec: KvmSpec,
    pub settings: Settings,
    pub forwards: Vec<Forward>,
    pub accel: Accel,
    pub emulated: bool,
    pub kvm_failed: bool,
    pub manager: Manager,
    pub service: Service,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Accel {
    Auto,
    Kvm,
    Tcg,
}

#[derive(Serialize, Deserialize)]
pub struct Oci {
    pub name: String,
    pub system: String,
    pub image: String,
    pub settings: Settings,
    pub forwards: Vec<Forward>,
}

#[derive(Serialize, Deserialize)]
pub struct Terraform {
    pub name: String,
    pub system: String,
    pub inputs: String,
    pub spec: TerraformSpec,
    pub settings: Settings,
}

#[derive(Serialize, Deserialize)]
pub struct Redfish {
    pub name: String,
    pub system: String,
    pub settings: Settings,
}

#[derive(Serialize, Deserialize)]
pub struct Server {
    pub name: String,
    pub address: String,
    pub settings: Settings,
}

/// `installation.json` in a Redfish server's folder.
#[derive(Default, Serialize, Deserialize)]
pub struct InstallationRecord {
    pub installation: Option<Installation>,
}

#[derive(Serialize, Deserialize)]
pub struct Installation {
    pub system: String,
    pub id: String,
    pub stage: InstallationStage,
}

#[derive(Serialize, Deserialize)]
pub enum InstallationStage {
    Begun,
    Installed,
    InUse,
}

#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub memory_mib: u32,
    pub cpus: u32,
    pub data_gib: u32,
    pub boot_timeout_secs: u32,
    pub publish: Option<Vec<Forward>>,
    pub bridge: Option<String>,
    pub address: Option<String>,
    pub gateway: Option<IpAddr>,
    pub dns: Vec<IpAddr>,
    #[serde(default)]
    pub own: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub struct Forward {
    pub host: SocketAddrV4,
    pub guest: u16,
    /// Takes the place of the address in `host`, where release 1 reads only IPv4.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ipv6: Option<Ipv6Addr>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub udp: bool,
}
