//! The list of service managers.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};

use super::driver::Driver;
use super::{ServiceRenderer, detached, dinit, kubernetes, oci, openrc, quadlet, runit, s6rc, systemd, sysv, windows};
use crate::layout::Layout;

macro_rules! backends {
    ($($variant:ident, $name:literal, $driver:expr, $doc:literal;)*) => {
        /// A service manager. Its text and serialised form is its `--service-manager` name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Backend {
            $(#[doc = $doc] #[serde(rename = $name)] $variant,)*
        }

        impl Backend {
            /// Every manager.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its `--service-manager` name.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub(super) fn driver(self) -> Box<dyn Driver> {
                match self { $(Self::$variant => Box::new($driver),)* }
            }
        }
    };
}

// Detection tries them in this order.
backends! {
    SystemdSystem, "systemd", systemd::Systemd::System, "The machine's systemd.";
    SystemdUser, "systemd-user", systemd::Systemd::User, "The calling user's systemd.";
    OpenRc, "openrc", openrc::OpenRc, "OpenRC, with `supervise-daemon`.";
    Runit, "runit", runit::Runit, "runit.";
    S6Rc, "s6-rc", s6rc::S6Rc, "s6 with s6-rc.";
    Dinit, "dinit", dinit::Dinit, "dinit.";
    SysV, "sysv", sysv::SysV, "An LSB init script.";
    Oci, "oci", oci::Oci, "A podman container.";
    Quadlet, "quadlet", quadlet::Quadlet, "A podman container under systemd.";
    WindowsService, "windows", windows::Windows, "A Windows service. It is rendered only.";
    Kubernetes, "kubernetes", kubernetes::Kubernetes::default(), "A Deployment in a Kubernetes cluster.";
    Detached, "detached", detached::Detached, "A background process with a pid file.";
}

impl Backend {
    /// The manager that runs on this machine for this user: [`Self::Detached`] under a root other than `/`, and where
    /// none runs.
    pub fn detect(layout: &Layout) -> Self {
        let own_machine = layout.is_system() || layout.root().is_none();
        let runs = |backend: &Self| own_machine && backend.driver().runs_here(layout);
        Self::ALL.iter().copied().find(runs).unwrap_or(Self::Detached)
    }

    /// The manager that runs an image on this machine when the site's manager is `self`.
    pub(crate) fn for_images(self) -> Self {
        match self {
            _ if self.runs_images() => self,
            Self::SystemdSystem | Self::SystemdUser if quadlet::is_installed() => Self::Quadlet,
            _ => Self::Oci,
        }
    }

    pub(crate) fn runs_podman(self) -> bool {
        matches!(self, Self::Oci | Self::Quadlet)
    }

    /// Whether it runs container images, and not the machine's own programs.
    pub fn runs_images(self) -> bool {
        matches!(self, Self::Oci | Self::Quadlet | Self::Kubernetes)
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|backend| backend.name() == name).with_context(|| {
            let known = Self::ALL.iter().map(|backend| backend.name());
            format!("`{name}` is no service manager; {}", crate::text::suggest(name, known))
        })
    }
}

/// The renderer of a manager.
pub fn renderer_for(backend: Backend) -> Box<dyn ServiceRenderer> {
    backend.driver()
}
