//! Where things are on a machine.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::system;

/// The folders of one site: under a root, or in a user's XDG folders.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    root: Option<PathBuf>,
    software: PathBuf,
    config: PathBuf,
    data: PathBuf,
    logs: PathBuf,
    commands: PathBuf,
    /// The release that stands for an app's current one.
    #[serde(skip)]
    staged: Option<String>,
}

impl Layout {
    /// `opt`, `etc`, `var/lib` and `var/log` under `root`, which is made absolute.
    pub fn new(root: impl AsRef<Path>) -> Self {
        let root = root.as_ref();
        let root: PathBuf = std::path::absolute(root).unwrap_or_else(|_| root.into()).components().collect();
        Self {
            software: root.join("opt"),
            config: root.join("etc"),
            data: root.join("var/lib"),
            logs: root.join("var/log"),
            commands: root.join("usr/local/sbin"),
            root: Some(root),
            staged: None,
        }
    }

    /// `/` for root, and the XDG folders for any other user.
    pub fn for_current_user() -> Result<Self> {
        if system::is_root() {
            return Ok(Self::new("/"));
        }
        let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let home = variable("HOME").context("HOME is not set: set it, or name a folder with --root")?;
        let xdg = |name, default| variable(name).unwrap_or_else(|| home.join(default));
        Ok(Self {
            root: None,
            software: xdg("XDG_DATA_HOME", ".local/share").join("knarr-apps"),
            config: xdg("XDG_CONFIG_HOME", ".config"),
            data: xdg("XDG_DATA_HOME", ".local/share"),
            logs: xdg("XDG_STATE_HOME", ".local/state"),
            commands: home.join(".local/bin"),
            staged: None,
        })
    }

    /// The folders as a `check` hook sees them: a release that is not current yet, and configuration that is not live.
    pub(crate) fn staged(&self, release: &str) -> Self {
        Self { config: self.state_dir().join("check"), staged: Some(release.to_owned()), ..self.clone() }
    }

    pub(crate) fn is_staged(&self) -> bool {
        self.staged.is_some()
    }

    /// The root folder; `None` for a user's XDG folders.
    pub fn root(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    /// Whether this is the machine's own `/`, the only place where accounts are made and packages installed.
    pub(crate) fn is_system(&self) -> bool {
        self.root() == Some(Path::new("/"))
    }

    /// Where an absolute path such as `/etc/motd.d` lies in this layout.
    pub(crate) fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.root().unwrap_or(Path::new("/")).join(path.strip_prefix("/").unwrap_or(path))
    }

    /// `etc`, or the user's XDG configuration folder.
    pub fn config_home(&self) -> &Path {
        &self.config
    }

    /// `opt/APP`.
    pub fn software_dir(&self, app: &str) -> PathBuf {
        self.software.join(app)
    }

    /// `opt/APP/releases`.
    pub fn releases_dir(&self, app: &str) -> PathBuf {
        self.software_dir(app).join("releases")
    }

    /// `opt/APP/current`: a link to the running release, and the app's working folder.
    pub fn app_dir(&self, app: &str) -> PathBuf {
        match &self.staged {
            Some(release) => self.releases_dir(app).join(release),
            None => self.software_dir(app).join("current"),
        }
    }

    /// `etc/APP`.
    pub fn config_dir(&self, app: &str) -> PathBuf {
        self.config.join(app)
    }

    /// `var/lib/APP`.
    pub fn data_dir(&self, app: &str) -> PathBuf {
        self.data.join(app)
    }

    /// `var/log/APP`.
    pub fn log_dir(&self, app: &str) -> PathBuf {
        self.logs.join(app)
    }

    /// `var/lib/knarr/identity/APP`: the app's key and certificate.
    pub fn identity_dir(&self, app: &str) -> PathBuf {
        self.state_dir().join("identity").join(app)
    }

    /// `var/lib/knarr`: Knarr's own state.
    pub fn state_dir(&self) -> PathBuf {
        self.data.join("knarr")
    }

    /// The folder that holds a folder for each product.
    pub(crate) fn products_dir(&self) -> PathBuf {
        self.state_dir().join("products")
    }

    /// Where the site's copies of a product's installers lie.
    pub(crate) fn installers_dir(&self, product: &str) -> PathBuf {
        self.products_dir().join(product).join("installers")
    }

    /// The product's control program, `usr/local/sbin/NAME-ctl`.
    pub fn control_program(&self, product: &str) -> PathBuf {
        self.commands.join(format!("{product}-ctl"))
    }
}
