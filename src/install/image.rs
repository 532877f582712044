//! Apps that run in a container. The release of such an app is its image's OCI layout, which podman loads.

use anyhow::Result;

use super::{AppPlan, Payload};
use crate::fsx;
use crate::layout::Layout;
use crate::product::{ComponentSpec, part};
use crate::service::{Backend, podman};

/// Whether an app has nothing to run but an image.
pub(crate) fn is_all_of(spec: &ComponentSpec, payload: &Payload) -> bool {
    spec.image.is_some() && !payload.has(&part::app(&spec.name))
}

/// The carried image that an app runs in under `manager`, if it runs in one.
pub(super) fn used<'a>(spec: &'a ComponentSpec, manager: Backend, payload: &Payload) -> Option<&'a str> {
    spec.image.as_deref().filter(|_| manager.runs_images() || is_all_of(spec, payload))
}

/// What podman calls a release. No registry is ever asked for a name under `localhost`.
pub(super) fn name(app: &str, release: &str) -> String {
    let plain: String = app.to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect();
    // The tag takes every name that an app can have; the repository does not.
    format!("localhost/knarr/{plain}:{app}-{release}")
}

fn in_podman(plan: &AppPlan) -> Option<&str> {
    plan.service.image.as_deref().filter(|_| plan.manager.runs_podman())
}

pub(super) fn load(layout: &Layout, plan: &AppPlan) -> Result<()> {
    let (Some(image), own) = (in_podman(plan), name(plan.name(), &plan.release)) else { return Ok(()) };
    podman::load_image(&layout.app_dir(plan.name()), &own)?;
    podman::alias_image(&own, image)
}

pub(super) fn is_missing(plan: &AppPlan) -> bool {
    in_podman(plan).is_some_and(|image| !podman::has_image(image))
}

/// Takes every release of an app but one out of podman's store.
pub(super) fn keep_only(layout: &Layout, app: &str, keep: Option<&str>) -> Result<()> {
    for folder in fsx::entries(&layout.releases_dir(app))?.iter().filter(|folder| folder.join("oci-layout").exists()) {
        let release = folder.file_name().unwrap_or_default().to_string_lossy();
        if Some(&*release) != keep {
            podman::forget_image(&name(app, &release));
        }
    }
    Ok(())
}
