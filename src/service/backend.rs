//! The list of service managers.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};

macro_rules! backends {
    ($($variant:ident, $name:literal, $doc:literal;)*) => {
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
        }
    };
}

// Detection tries them in this order.
backends! {
    SystemdSystem, "systemd", "The machine's systemd.";
    SystemdUser, "systemd-user", "The calling user's systemd.";
    OpenRc, "openrc", "OpenRC, with `supervise-daemon`.";
    Runit, "runit", "runit.";
    S6Rc, "s6-rc", "s6 with s6-rc.";
    Dinit, "dinit", "dinit.";
    SysV, "sysv", "An LSB init script.";
    Oci, "oci", "A podman container.";
    Quadlet, "quadlet", "A podman container under systemd.";
    WindowsService, "windows", "A Windows service. It is rendered only.";
    Kubernetes, "kubernetes", "A Deployment in a Kubernetes cluster.";
    Detached, "detached", "A background process with a pid file.";
}

impl Backend {
    pub(crate) fn runs_podman(self) -> bool {
        matches!(self, Self::Oci | Self::Quadlet)
    }

    /// Whether stopping a service also stops those that are `after` it.
    pub(crate) fn stops_dependants(self) -> bool {
        self == Self::S6Rc
    }

    /// Whether it keeps no log itself, so that Knarr does. These also leave it to Knarr to track a service's processes.
    pub(crate) fn logs_to_file(self) -> bool {
        matches!(self, Self::OpenRc | Self::Runit | Self::S6Rc | Self::Dinit | Self::SysV | Self::Detached)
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
