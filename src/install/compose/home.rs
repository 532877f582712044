//! Where a project's things are on its node.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::docker::{DOCKER_SOCKET, Engine, PODMAN_SOCKET};
use crate::layout::Layout;
use crate::process::Command;
use crate::product::compose::PROJECT_FOLDER;
use crate::service::{Backend, ServiceSpec};

/// On containers, networks and volumes: the [`Home::owner`] that made them.
pub(super) const OWNER_LABEL: &str = "knarr.owner";
/// On containers: the digest of all that they were made from.
pub(super) const DIGEST_LABEL: &str = "knarr.digest";

/// Each engine's usual socket, its program, and the unit of systemd that makes it listen.
pub(super) const ENGINES: [(&str, &str, &str); 2] =
    [(DOCKER_SOCKET, "dockerd", "docker.service"), (PODMAN_SOCKET, "podman", "podman.socket")];
/// The services of a project stop one after another.
const STOP_SECS: u32 = 600;

/// One app's `var/lib/knarr/compose/APP`, which only root can enter. It exists for as long as the engine may hold
/// anything of the app.
#[derive(Clone, Copy)]
pub struct Home<'a> {
    pub layout: &'a Layout,
    pub app: &'a str,
}

impl Home<'_> {
    pub(super) fn folder(self) -> PathBuf {
        self.layout.state_dir().join("compose").join(self.app)
    }

    /// The script that runs Compose on the project.
    pub fn wrapper(self) -> PathBuf {
        self.folder().join("compose")
    }

    /// The script that the app's service runs.
    pub(super) fn service_script(self) -> PathBuf {
        self.folder().join("service")
    }

    /// Makes `service` the one that runs that script, as whoever owns the site. Hooks get its environment.
    pub fn define(self, service: &mut ServiceSpec) {
        (service.exec, service.args) = ("/bin/sh".to_owned(), vec![self.service_script().display().to_string()]);
        (service.user, service.relax, service.stop.timeout_secs) = (None, vec!["all".to_owned()], STOP_SECS);
        service.env.insert("KNARR_COMPOSE".to_owned(), self.wrapper().display().to_string());
        service.env.insert("KNARR_PROJECT_DIR".to_owned(), self.project_folder().display().to_string());
    }

    /// The engine's service, if `manager` is to start that before the app's, and to stop it afterwards.
    pub fn engine_service(self, manager: Backend) -> Option<String> {
        let socket = self.recorded_engine().filter(|_| manager == Backend::SystemdSystem)?.real_socket();
        let (.., unit) = ENGINES.iter().find(|(usual, ..)| socket.as_os_str() == *usual)?;
        unit.split('.').next().map(str::to_owned)
    }

    pub(super) fn model_file(self) -> PathBuf {
        self.folder().join("compose.json")
    }

    pub(super) fn variables_file(self) -> PathBuf {
        self.folder().join("variables.env")
    }

    /// It holds the path of the engine's socket.
    pub(super) fn engine_file(self) -> PathBuf {
        self.folder().join("engine")
    }

    /// It holds the id of a boot in which Knarr has started the project itself, until the service has seen that.
    pub(super) fn started_file(self) -> PathBuf {
        self.folder().join("started")
    }

    /// It holds the addresses that stopped services had, until they are up again.
    pub(super) fn addresses_file(self) -> PathBuf {
        self.folder().join("addresses")
    }

    /// It describes the containers that an adoption has removed, until that is committed or undone.
    pub(super) fn adopted_file(self) -> PathBuf {
        self.folder().join("adopted.json")
    }

    pub(super) fn data(self) -> PathBuf {
        self.layout.data_dir(self.app)
    }

    pub(super) fn project_folder(self) -> PathBuf {
        self.data().join(PROJECT_FOLDER)
    }

    pub(super) fn release(self, release: &str) -> PathBuf {
        self.layout.releases_dir(self.app).join(release)
    }

    /// Tells this app from one of the same name under another root.
    pub(super) fn owner(self) -> String {
        format!("{:.8}", blake3::hash(self.folder().as_os_str().as_encoded_bytes()).to_hex())
    }

    /// The engine that the app was put on.
    pub(super) fn recorded_engine(self) -> Option<Engine> {
        std::fs::read_to_string(self.engine_file()).ok().map(|socket| Engine::at(socket.as_ref()))
    }

    pub(super) fn engine(self) -> Result<Engine> {
        self.recorded_engine()
            .with_context(|| format!("{} is gone; run `install` to repair", self.engine_file().display()))
    }

    /// The engine's `containers`, `networks` or `volumes` that the app has made.
    pub(super) fn own(self, engine: &Engine, kind: &str) -> Result<Vec<Value>> {
        engine.list(kind, Some(&format!("{OWNER_LABEL}={}", self.owner())))
    }

    /// The model that is in force, with each `$` doubled.
    pub(super) fn model(self) -> Result<Value> {
        Ok(serde_json::from_slice(&fs_err::read(self.model_file())?)?)
    }

    /// Compose, on the project.
    pub(super) fn compose(self) -> Command {
        let mut command = Command::new("/bin/sh");
        command.name("Compose").arg(self.wrapper());
        command
    }
}
