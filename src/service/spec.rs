//! What a service is, in terms that belong to no manager.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use super::hardening::check_relax;
use super::pod::Pod;
use crate::net::Port;
use crate::product::{Health, ResourceLimits, Stop, check_name, check_variable};
use crate::redact::HIDDEN;

/// A program to keep running.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ServiceSpec {
    /// The name that the manager knows it by.
    pub name: String,
    /// One line for people.
    pub description: String,
    /// The absolute path of the program. With an `image`, empty means the image's own entry point.
    pub exec: String,
    /// Its arguments.
    pub args: Vec<String>,
    /// Its environment.
    pub env: BTreeMap<String, String>,
    /// More of its environment, kept out of units, command lines and every file that others can read.
    pub secret_env: BTreeMap<String, String>,
    /// The account that it runs as; `None` for the manager's own.
    pub user: Option<String>,
    /// Its working folder; empty for `/`, or for an image's own.
    pub working_dir: PathBuf,
    /// The folders that it writes to: data and logs.
    pub writable: Vec<PathBuf>,
    /// The folders that it reads: software, configuration and identity.
    pub readable: Vec<PathBuf>,
    /// Where its output goes, under a manager that keeps no log itself; empty for the layout's `var/log/NAME`.
    pub log_dir: PathBuf,
    /// The TCP ports that it listens on. If one is below 1024, it is allowed to bind such ports.
    pub ports: Vec<u16>,
    /// The same for UDP.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub udp_ports: Vec<u16>,
    /// The services that start before it.
    pub after: Vec<String>,
    /// The signal for its main process, and the time after which all its processes are killed.
    pub stop: Stop,
    /// Its health check, for managers that probe.
    pub health: Option<Health>,
    /// What it may use.
    #[serde(skip_serializing_if = "ResourceLimits::is_unset")]
    pub limits: ResourceLimits,
    /// The hardening settings that it goes without; `all` drops every one.
    pub relax: Vec<String>,
    /// The container image that it runs in, under a container manager.
    pub image: Option<String>,
    /// Each `VOLUME` of its image, with the folder that holds it, if it needs one. All such folders have one parent.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) volumes: BTreeMap<PathBuf, Option<PathBuf>>,
    /// The mount points without which it must not start, since its data is on them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) mounts: Vec<PathBuf>,
    #[serde(skip_serializing_if = "Pod::is_default")]
    pub(crate) pod: Pod,
}

/// Of `secret_env`, it shows only the names.
impl std::fmt::Debug for ServiceSpec {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let secret_env = BTreeMap::from_iter(self.secret_env.keys().map(|name| (name, HIDDEN)));
        out.debug_struct("ServiceSpec")
            .field("name", &self.name)
            .field("description", &self.description)
            .field("exec", &self.exec)
            .field("args", &self.args)
            .field("env", &self.env)
            .field("secret_env", &secret_env)
            .field("user", &self.user)
            .field("working_dir", &self.working_dir)
            .field("writable", &self.writable)
            .field("readable", &self.readable)
            .field("log_dir", &self.log_dir)
            .field("ports", &self.ports)
            .field("udp_ports", &self.udp_ports)
            .field("after", &self.after)
            .field("stop", &self.stop)
            .field("health", &self.health)
            .field("limits", &self.limits)
            .field("relax", &self.relax)
            .field("image", &self.image)
            .finish_non_exhaustive()
    }
}

impl ServiceSpec {
    /// A service that runs `exec` with no arguments.
    pub fn new(name: impl Into<String>, exec: impl Into<String>) -> Self {
        Self { name: name.into(), exec: exec.into(), ..Self::default() }
    }

    /// Refuses what no manager can express.
    pub(super) fn check(&self) -> Result<()> {
        self.after.iter().chain([&self.name]).try_for_each(|name| check_name(name))?;
        self.env.keys().chain(self.secret_env.keys()).try_for_each(|name| check_variable(name))?;
        self.relax.iter().try_for_each(|setting| check_relax(setting))?;
        check_signal(&self.stop.signal)?;
        for (name, value) in self.env.iter().chain(&self.secret_env) {
            ensure!(!value.contains('\0'), "the variable {name} holds a NUL byte, which no process can be given");
        }
        ensure!(
            !self.args.iter().chain([&self.exec]).any(|word| word.contains('\0')),
            "an argument holds a NUL byte, which no process can be given"
        );
        if let Some(user) = &self.user {
            let plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
            ensure!(
                user.starts_with(|c| c != '-') && user.chars().all(plain),
                "{user:?} cannot be an account: use letters, digits, `_`, `-` and `.`"
            );
        }
        Ok(())
    }

    /// [`Self::check`], for a manager that runs a program of the machine's.
    pub(super) fn check_native(&self) -> Result<()> {
        ensure!(
            self.image.is_none() || !self.exec.is_empty(),
            "{} is a container image: use --service-manager oci, quadlet or kubernetes",
            self.name
        );
        ensure!(self.exec.starts_with('/'), "the program of {} must be an absolute path: {:?}", self.name, self.exec);
        self.check()
    }

    /// Its image, or the name that one made for it would have.
    pub(super) fn image_name(&self) -> String {
        self.image.clone().unwrap_or_else(|| format!("localhost/{}:latest", self.name.to_lowercase()))
    }

    /// A note, if a container manager has to be told [`Self::image_name`] for want of an image.
    pub(super) fn lacks_image(&self) -> Option<String> {
        let note = || format!("{} has no image: give it `image:` or `container:` in the manifest", self.name);
        self.image.is_none().then(note)
    }

    /// Whether it gets this hardening setting, which it does unless it relaxes it.
    pub(super) fn is_hardened_by(&self, setting: &str) -> bool {
        !self.relax.iter().any(|relaxed| relaxed == "all" || relaxed == setting)
    }

    /// The image's volumes that have a folder: the path in the container, and that folder.
    pub(super) fn volume_folders(&self) -> impl Iterator<Item = (&Path, &Path)> {
        self.volumes.iter().filter_map(|(path, folder)| Some((path.as_path(), folder.as_deref()?)))
    }

    /// Its ports of both protocols.
    pub(crate) fn all_ports(&self) -> Vec<Port> {
        self.ports.iter().copied().map(Port::tcp).chain(self.udp_ports.iter().copied().map(Port::udp)).collect()
    }

    pub(super) fn binds_low_port(&self) -> bool {
        self.all_ports().iter().any(|port| port.number < 1024)
    }

    pub(super) fn argv(&self) -> impl Iterator<Item = &str> {
        [&self.exec].into_iter().chain(&self.args).map(String::as_str)
    }

    pub(super) fn folder(&self) -> &Path {
        if self.working_dir.as_os_str().is_empty() { Path::new("/") } else { &self.working_dir }
    }

    /// The description on one line, or else the name.
    pub(super) fn title(&self) -> String {
        let line = self.description.replace(|c: char| c.is_control() || c == '\\', " ");
        if line.trim().is_empty() { self.name.clone() } else { line.trim().to_owned() }
    }
}

/// Checks the name of a stop signal, such as `TERM`.
pub fn check_signal(name: &str) -> Result<()> {
    signal(name).map(drop)
}

/// Checks the name of a signal that has an app read its files again.
pub fn check_reload_signal(name: &str) -> Result<()> {
    let fits = signal(name).is_ok_and(|signal| signal != Signal::KILL);
    anyhow::ensure!(fits, "{name:?} is no signal to reload with: use one such as HUP, USR1 or USR2, without SIG");
    Ok(())
}

pub(super) fn signal(name: &str) -> Result<Signal> {
    const KNOWN: [(&str, Signal); 8] = [
        ("TERM", Signal::TERM),
        ("INT", Signal::INT),
        ("QUIT", Signal::QUIT),
        ("HUP", Signal::HUP),
        ("USR1", Signal::USR1),
        ("USR2", Signal::USR2),
        ("WINCH", Signal::WINCH),
        ("KILL", Signal::KILL),
    ];
    let found = KNOWN.iter().find(|known| known.0 == name).map(|known| known.1);
    found.with_context(|| format!("{name:?} is no stop signal: use one of {}", KNOWN.map(|known| known.0).join(", ")))
}

/// A path as a definition can hold it: on one line, in UTF-8.
pub(super) fn path_text(path: &Path) -> Result<&str> {
    path.to_str().filter(|text| !text.contains(char::is_control)).with_context(|| {
        format!("a service cannot use the path {path:?}: choose one in UTF-8 with no control characters")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Layout;
    use crate::service::{Backend, renderer_for};

    #[test]
    fn debug_output_shows_no_secret() {
        let mut spec = ServiceSpec::new("web", "/bin/web");
        spec.secret_env.insert("PASSWORD".into(), "hunter2".into());
        let rendered = renderer_for(Backend::SystemdUser).render(&spec, &Layout::new("/")).unwrap();
        assert!(rendered.files.iter().any(|file| file.content.contains("hunter2")));
        spec.pod.pull_secret = Some("hunter2".into());
        spec.pod.files.insert("/etc/web/key".into(), "hunter2".into());
        let shown = format!("{spec:?} {spec:#?} {rendered:?} {:?}", spec.pod.files);
        assert!(shown.contains(r#""PASSWORD": "[secret]""#) && !shown.contains("hunter2"), "{shown}");
    }
}
