//! Where a workstation finds a release's chart or manifests, and Helm.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::archive::Archive;
use crate::fsx;
use crate::install::{AppPlan, Payload};
use crate::link::Stub;

#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// The release that is being installed, if one is.
    pub incoming: &'a Payload,
    /// The folder of the site's copies of its installers.
    pub installers: &'a PathBuf,
    pub stub: Option<&'a Stub>,
}

impl Source<'_> {
    /// The first of the incoming release, the site's copies and this very program that has what is `wanted`.
    pub(super) fn find(&self, wanted: impl Fn(&Payload) -> bool) -> Result<Option<Payload>> {
        let files = fsx::entries(self.installers)?.into_iter().chain([PathBuf::from("/proc/self/exe")]);
        let others = files.filter_map(|file| Payload::of(Arc::new(Archive::open(&file).ok()?)).ok());
        Ok([self.incoming.clone()].into_iter().chain(others).find(|payload| !payload.is_probe() && wanted(payload)))
    }

    /// The payload with the part that a plan was made from.
    pub(super) fn of(&self, plan: &AppPlan) -> Result<Payload> {
        let has_part = |payload: &Payload| {
            payload.measure(&plan.part).ok().flatten().is_some_and(|it| it.digest.starts_with(&plan.release))
        };
        self.find(has_part)?
            .with_context(|| format!("this workstation does not have the installer of that release of {}", plan.name()))
    }
}
