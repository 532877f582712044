//! Which driver each service manager has, and which manager runs here.

use super::backend::Backend;
use super::driver::Driver;
use super::rendered::ServiceRenderer;
use super::{detached, dinit, kubernetes, oci, openrc, quadlet, runit, s6rc, systemd, sysv, windows};
use crate::layout::Layout;

impl Backend {
    pub(super) fn driver(self) -> Box<dyn Driver> {
        match self {
            Self::SystemdSystem => Box::new(systemd::Systemd::System),
            Self::SystemdUser => Box::new(systemd::Systemd::User),
            Self::OpenRc => Box::new(openrc::OpenRc),
            Self::Runit => Box::new(runit::Runit),
            Self::S6Rc => Box::new(s6rc::S6Rc),
            Self::Dinit => Box::new(dinit::Dinit),
            Self::SysV => Box::new(sysv::SysV),
            Self::Oci => Box::new(oci::Oci),
            Self::Quadlet => Box::new(quadlet::Quadlet),
            Self::WindowsService => Box::new(windows::Windows),
            Self::Kubernetes => Box::new(kubernetes::Kubernetes::default()),
            Self::Detached => Box::new(detached::Detached),
        }
    }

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
}

/// The renderer of a manager.
pub fn renderer_for(backend: Backend) -> Box<dyn ServiceRenderer> {
    backend.driver()
}
