//! The manifest as an installer stores it, with its paths resolved into parts of the archive.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::component::ComponentSpec;
use super::machine::MachineSpec;
use super::value::{CertificateSpec, ValueSpec};
use super::version::Version;

/// The archive's `product.json`. Fields are only ever added, each with a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Product {
    pub name: String,
    pub version: Version,
    /// The oldest installed version that it may replace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrades_from: Option<Version>,
    pub machines: BTreeMap<String, MachineSpec>,
    pub apps: BTreeMap<String, ComponentSpec>,
    pub images: BTreeMap<String, ImageSpec>,
    pub modules: BTreeMap<String, ModuleSpec>,
    pub values: BTreeMap<String, ValueSpec>,
    pub requires: Requirements,
    pub keys: KeyChanges,
    /// Whether it or its flow has a `${{ name | filter }}`, which release 1 cannot read.
    #[serde(skip)]
    pub uses_filters: bool,
}

impl Default for Product {
    fn default() -> Self {
        Self {
            name: "site".to_owned(),
            version: Version::unchecked("0.0.0"),
            upgrades_from: None,
            machines: BTreeMap::new(),
            apps: BTreeMap::new(),
            images: BTreeMap::new(),
            modules: BTreeMap::new(),
            values: BTreeMap::new(),
            requires: Requirements::default(),
            keys: KeyChanges::default(),
            uses_filters: false,
        }
    }
}

impl Product {
    /// Whether it can be installed only into a Kubernetes cluster.
    pub fn needs_cluster(&self) -> bool {
        self.apps.values().any(|app| app.cluster.is_some())
    }

    /// The release to install first, if `installed` is too old for this one.
    pub fn required_before(&self, installed: &Version) -> Option<&Version> {
        self.upgrades_from.as_ref().filter(|oldest| installed.cmp_precedence(oldest).is_lt())
    }

    pub(crate) fn certificates(&self) -> impl Iterator<Item = (&String, &CertificateSpec)> {
        self.values.iter().filter_map(|(name, spec)| Some((name, spec.certificate.as_ref()?)))
    }

    /// The certificate that `name` is, or is an input of: `tls` for `tls` and for `tls.key`.
    pub fn certificate_of<'a>(&self, name: &'a str) -> Option<&'a str> {
        let input = name.rsplit_once('.').filter(|(_, input)| CertificateSpec::INPUTS.contains(input));
        let is_certificate = |name: &&str| self.values.get(*name).is_some_and(|spec| spec.certificate.is_some());
        [name].into_iter().chain(input.map(|(value, _)| value)).find(is_certificate)
    }

    /// Whether `name` is a value, or belongs to one.
    pub fn has_value(&self, name: &str) -> bool {
        self.values.contains_key(name) || self.certificate_of(name).is_some()
    }
}

/// A carried container image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageSpec {
    /// That of its manifest, with `sha256:`.
    pub digest: String,
    /// That of the multi-architecture index that lists it, where all of that is carried for a registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<String>,
    /// What was pulled, as `REPOSITORY:TAG@DIGEST`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pulled: Option<String>,
}

/// A bundled module and what it is granted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModuleSpec {
    pub runtime: Runtime,
    pub on: Placement,
    /// Absolute folders, taken under the root.
    pub read: Vec<String>,
    pub write: Vec<String>,
    /// Names of the secret values that it sees.
    pub secrets: Vec<String>,
    /// Programs that a WASM module may ask Knarr to run.
    pub run: Vec<String>,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Runtime {
    #[default]
    Wasm,
    Native,
}

/// Where a module runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placement {
    /// The machine of the last `BootOS`, or the host before any.
    #[default]
    Machine,
    Host,
}

/// What one run of a module may use. Fuel and memory bind WASM modules only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub fuel: u64,
    pub memory_mib: u32,
    pub timeout_secs: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { fuel: 2_000_000_000, memory_mib: 256, timeout_secs: 300 }
    }
}

/// What the host must have, beyond what Knarr works out itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requirements {
    /// Any one of these: `ID` or `ID-VERSION_ID` from `os-release`, such as `debian-12`.
    pub os: Vec<String>,
    pub memory_mib: u64,
    /// Free space for the apps' data.
    pub disk_mib: u64,
    pub commands: Vec<String>,
    /// The least that each of these settings of the kernel may be.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sysctls: BTreeMap<String, u64>,
}

/// Changes to the site's trusted keys that take effect once this release is installed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KeyChanges {
    /// OpenSSH public keys, one line each.
    pub introduce: Vec<String>,
    /// `SHA256:` fingerprints.
    pub retire: Vec<String>,
}
