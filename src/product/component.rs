//! One app.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::cluster::ClusterSpec;
use super::compose::ComposeSpec;
use super::template;

/// An app: what `App(...)` in a manifest becomes. Its strings may hold `${{ name }}`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ComponentSpec {
    /// Names its folders and its service.
    pub name: String,
    /// Relative: in the bundle. Absolute: on the machine.
    pub exec: String,
    /// The carried image that it runs in under a container manager. With no bundle, `exec` is in there, or empty.
    pub image: Option<String>,
    /// The account that it runs as; `None` for a system account of its own.
    pub user: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// Its environment.
    pub env: BTreeMap<String, String>,
    /// The TCP ports that it listens on.
    pub ports: Vec<u16>,
    /// Its other ports, as they are written: those of UDP, such as `5140/udp`, and those that hold `${{ name }}`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub port_templates: Vec<String>,
    /// How to tell that it works. Without one, it only has to stay up.
    pub health: Option<Health>,
    /// Files for its configuration folder, by relative path.
    pub files: BTreeMap<String, FileSource>,
    /// Programs that prepare its release and its data.
    pub hooks: Hooks,
    /// The apps that start before it and stop after it.
    pub after: Vec<String>,
    /// How it is stopped.
    pub stop: Stop,
    /// What its service may use.
    #[serde(skip_serializing_if = "ResourceLimits::is_unset")]
    pub limits: ResourceLimits,
    /// The hardening settings that its service goes without.
    pub relax: Vec<String>,
    /// The links and mounts in its data folder that lead to more of its data, by relative path.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owns: Vec<String>,
    /// The folders and files in its data folder that are in no snapshot, by relative path.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub transient: Vec<String>,
    /// The other apps whose data a new release of this one may change. `None` stands for all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writes: Option<Vec<String>>,
    /// How it takes up new `files` while it runs. Without this, it is restarted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reload: Option<Reload>,
    /// What it may try to reach outside its site, each as `HOST` or `HOST:PORT`. A rehearsal holds it to this.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reaches: Vec<String>,
    /// It is a Compose project. Its bundle is then the project's files, and its `files` go into the project's folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) compose: Option<Box<ComposeSpec>>,
    /// It is a Helm chart or a set of Kubernetes manifests, which its bundle then holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cluster: Option<Box<ClusterSpec>>,
}

impl ComponentSpec {
    /// An app that runs `exec` as `user`.
    pub fn new(name: impl Into<String>, exec: impl Into<String>, user: impl Into<String>) -> Self {
        Self { name: name.into(), exec: exec.into(), user: Some(user.into()), ..Self::default() }
    }

    /// Adds an argument.
    #[must_use]
    pub fn with_arg(mut self, arg: impl Into<String>) -> Self {
        self.args.push(arg.into());
        self
    }

    /// Adds a TCP port that the app listens on.
    #[must_use]
    pub fn with_port(mut self, port: u16) -> Self {
        self.ports.push(port);
        self
    }

    /// Sets an environment variable.
    #[must_use]
    pub fn with_env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sets the health check.
    #[must_use]
    pub fn with_health(mut self, probe: Probe, timeout_secs: u32) -> Self {
        self.health = Some(Health::new(probe, timeout_secs));
        self
    }

    /// Every name that its strings and its files use.
    pub(crate) fn used_names(&self) -> anyhow::Result<BTreeSet<String>> {
        let whole = self.files.values().filter_map(|source| match source {
            FileSource::Value(name) => Some(name.clone()),
            FileSource::Template(_) => None,
        });
        let mut names: BTreeSet<String> = whole.collect();
        names.extend(self.compose.iter().flat_map(|compose| compose.variables.iter().cloned()));
        names.extend(self.cluster.iter().flat_map(|cluster| cluster.variables.iter().cloned()));
        template::map_strings(&serde_json::to_value(self)?, &mut |text| {
            names.extend(template::names(text)?);
            Ok(String::new())
        })?;
        Ok(names)
    }

    /// The account that the app runs as: its `user`, or its name behind an underscore.
    pub fn account(&self) -> String {
        self.user.clone().unwrap_or_else(|| format!("_{}", self.name.to_lowercase().replace('.', "-")))
    }
}

/// A health check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Health {
    /// What is tried.
    pub probe: Probe,
    /// How long the app has to pass it after starting.
    pub timeout_secs: u32,
    /// A text with `${{ name }}` that gives the probe's port on site. Until then, the probe has port 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port_template: Option<String>,
    /// A name to send in a request and its TLS handshake, or an address of the machine to connect to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

impl Health {
    /// A check that `probe` must pass within `timeout_secs`.
    pub fn new(probe: Probe, timeout_secs: u32) -> Self {
        Self { probe, timeout_secs, port_template: None, host: None }
    }

    /// How long one try may take.
    pub(crate) fn try_secs(&self) -> u32 {
        self.timeout_secs.clamp(10, 60)
    }
}

/// One try of a health check, made on the app's own machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Probe {
    /// A GET to 127.0.0.1, or else to ::1, answers with a status below 400.
    #[non_exhaustive]
    Http {
        /// The port.
        port: u16,
        /// The path, from its `/`.
        path: String,
        /// Whether the port speaks TLS. The certificate is not checked.
        tls: bool,
    },
    /// A connection to 127.0.0.1, or else to ::1, is accepted.
    Tcp {
        /// The port.
        port: u16,
    },
    /// A program, run like a hook, exits with 0.
    Exec {
        /// The program and its arguments.
        argv: Vec<String>,
    },
}

impl Probe {
    /// A GET of `path` over plain HTTP.
    pub fn http(port: u16, path: impl Into<String>) -> Self {
        Self::Http { port, path: path.into(), tls: false }
    }

    /// A GET of `path` over TLS.
    pub fn https(port: u16, path: impl Into<String>) -> Self {
        Self::Http { port, path: path.into(), tls: true }
    }
}

/// Where a configuration file's content comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum FileSource {
    /// This text, after substitution.
    Template(String),
    /// The value of this name, byte for byte.
    Value(String),
}

/// Programs that prepare an app. An empty list is no hook. Those for its data run as its user while it is stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Hooks {
    /// Runs in each release that is unpacked, with the installer's account, and may change its files.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unpack: Vec<String>,
    /// Judges a new release and new files while the installed ones still serve.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub check: Vec<String>,
    /// Runs once, on new data.
    pub init: Vec<String>,
    /// Runs on data that another release left.
    pub migrate: Vec<String>,
    /// Runs when a value that the app uses changes, and gets the old and the new values in files.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub configure: Vec<String>,
    /// How long each may take.
    pub timeout_secs: u32,
}

impl Default for Hooks {
    fn default() -> Self {
        Self {
            unpack: Vec::new(),
            check: Vec::new(),
            init: Vec::new(),
            migrate: Vec::new(),
            configure: Vec::new(),
            timeout_secs: 3600,
        }
    }
}

/// What a service may use. A limit that is `None` is its manager's default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ResourceLimits {
    /// The soft and the hard limit on the open files of each of its processes.
    pub open_files: Option<u32>,
    /// The memory of all its processes together.
    pub memory_mib: Option<u32>,
}

impl ResourceLimits {
    pub(crate) fn is_unset(&self) -> bool {
        *self == Self::default()
    }
}

/// How a running app is told to read its files again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reload {
    /// This signal goes to its main process; a name without `SIG`.
    Signal(String),
    /// This program runs as a hook does.
    Command(Vec<String>),
}

/// How a service is stopped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Stop {
    /// Sent to its main process; a name without `SIG`.
    pub signal: String,
    /// After this long, all its processes are killed.
    pub timeout_secs: u32,
}

impl Default for Stop {
    fn default() -> Self {
        Self { signal: "TERM".to_owned(), timeout_secs: 30 }
    }
}
