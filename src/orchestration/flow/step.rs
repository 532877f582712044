//! One step of a flow.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::reader::{Fields, Plain, Read, choose, expect, object};
use super::syntax::{Body, Mistake, Node};

/// The names of the built-in steps.
pub const BUILT_IN_STEPS: [&str; 5] = ["BootOS", "Seed", "Configure", "InstallApp", "Federate"];

/// Goes before the name of a custom step that would otherwise be read back as a built-in one.
pub(super) const CUSTOM: &str = "custom:";

/// One step of a flow. In JSON it is `{"Name": {fields}}`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Step {
    /// Makes a machine the one that later steps act on.
    BootOS {
        /// What kind of machine it is.
        backend: BootBackend,
        /// Its name in the manifest.
        os: String,
    },
    /// Gives the current machine its first-boot configuration.
    Seed {
        /// A cloud-config, from its `#cloud-config` line.
        config: String,
    },
    /// Sets an app's environment or the current machine's settings.
    Configure {
        /// An app's name, or `machine`.
        target: String,
        /// The variables or settings.
        params: BTreeMap<String, String>,
    },
    /// Installs, starts and health-checks an app.
    InstallApp {
        /// Its name in the manifest.
        spec: String,
    },
    /// Loads the carried images into the site's registry.
    Federate {
        /// The registry's host and port.
        registry: String,
    },
    /// Runs the bundled or registered module of this kind.
    Custom {
        /// The step's name.
        kind: String,
        /// Its fields. A bare identifier is a string.
        fields: Map<String, Value>,
    },
}

/// What kind of machine a `BootOS` step brings up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum BootBackend {
    /// A virtual machine under QEMU.
    Kvm,
    /// A server, through its BMC.
    Redfish,
    /// A container.
    Oci,
    /// What a Terraform module creates.
    Terraform,
    /// A server that the site has, over SSH.
    Ssh,
}

impl BootBackend {
    /// Each one, with the name that a flow has for it.
    pub(crate) const ALL: [(&str, Self); 5] = [
        ("Kvm", Self::Kvm),
        ("Redfish", Self::Redfish),
        ("Oci", Self::Oci),
        ("Terraform", Self::Terraform),
        ("Ssh", Self::Ssh),
    ];

    /// The kind of the module that boots such a machine.
    pub fn module_kind(self) -> &'static str {
        match self {
            Self::Kvm => "KvmBoot",
            Self::Redfish => "RedfishBoot",
            Self::Oci => "OciDeploy",
            Self::Terraform => "TerraformApply",
            Self::Ssh => "SshConnect",
        }
    }
}

impl Read for BootBackend {
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        choose(&Self::ALL, "backend", node, mistakes)
    }
}

impl Step {
    /// Whether it only adds to what a machine or an app is to be.
    pub(crate) fn only_declares(&self) -> bool {
        matches!(self, Self::Seed { .. } | Self::Configure { .. })
    }

    /// The name that the step is written with.
    pub fn name(&self) -> &str {
        match self {
            Self::BootOS { .. } => "BootOS",
            Self::Seed { .. } => "Seed",
            Self::Configure { .. } => "Configure",
            Self::InstallApp { .. } => "InstallApp",
            Self::Federate { .. } => "Federate",
            Self::Custom { kind, .. } => kind,
        }
    }

    /// The kind of the module that runs the step: its name, except that a `BootOS` goes by its backend.
    pub fn module_kind(&self) -> &str {
        match self {
            Self::BootOS { backend, .. } => backend.module_kind(),
            _ => self.name(),
        }
    }

    /// The step's fields as a JSON object, as a module gets them.
    pub fn fields(&self) -> Value {
        match self {
            Self::BootOS { backend, os } => json!({"backend": backend, "os": os}),
            Self::Seed { config } => json!({"config": config}),
            Self::Configure { target, params } => json!({"target": target, "params": params}),
            Self::InstallApp { spec } => json!({"spec": spec}),
            Self::Federate { registry } => json!({"registry": registry}),
            Self::Custom { fields, .. } => fields.clone().into(),
        }
    }

    /// Reads the fields of a step called `name`.
    pub(super) fn read(name: &str, custom: bool, node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        if custom || !BUILT_IN_STEPS.contains(&name) {
            let named = matches!(node.body, Body::Bare | Body::Struct(_) | Body::Map(_)).then_some(());
            expect(named, &format!("fields with names: {name}(name: value, ...)"), node, mistakes)?;
            return Some(Self::Custom { kind: name.to_owned(), fields: object(node, mistakes) });
        }
        Fields::read(name, node, mistakes, |fields| {
            Some(match name {
                "BootOS" => {
                    let (backend, os) = (fields.required("backend"), fields.required("os"));
                    Self::BootOS { backend: backend?, os: os? }
                }
                "Seed" => Self::Seed { config: fields.required("config")? },
                "Configure" => {
                    let (target, params) = (fields.required("target"), fields.required("params"));
                    let params: BTreeMap<String, Plain> = params?;
                    Self::Configure { target: target?, params: params.into_iter().map(|(k, v)| (k, v.0)).collect() }
                }
                "InstallApp" => Self::InstallApp { spec: fields.required("spec")? },
                _ => Self::Federate { registry: fields.required("registry")? },
            })
        })?
    }
}

/// One short line, which leaves out the values of a configuration and of a module's fields.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::BootOS { backend, os } => write!(f, "BootOS {} ({backend:?})", os.escape_debug()),
            Self::Configure { target: subject, .. }
            | Self::InstallApp { spec: subject }
            | Self::Federate { registry: subject } => write!(f, "{} {}", self.name(), subject.escape_debug()),
            Self::Seed { .. } | Self::Custom { .. } => write!(f, "{}", self.name().escape_debug()),
        }
    }
}
