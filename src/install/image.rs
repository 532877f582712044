//! Apps that run in a container. The release of such an app is its image's OCI layout, which podman loads.

use anyhow::Result;

use super::image_ref::name;
use super::plan::AppPlan;
use super::target::Target;
use crate::fsx;
use crate::layout::Layout;
use crate::service::podman;

fn in_podman(plan: &AppPlan) -> Option<&str> {
    plan.service.image.as_deref().filter(|_| plan.manager.runs_podman())
}

/// Loads the image of a release that is staged.
pub(super) fn load(layout: &Layout, plan: &AppPlan) -> Result<()> {
    let (Some(image), own) = (in_podman(plan), name(plan.name(), &plan.release)) else { return Ok(()) };
    podman::load_image(&layout.releases_dir(plan.name()).join(&plan.release), &own)?;
    podman::alias_image(&own, image)
}

/// Loads the image, and makes the folders of its volumes.
pub(super) fn prepare(target: &Target, plan: &AppPlan) -> Result<()> {
    load(&target.layout, plan)?;
    in_podman(plan).map_or(Ok(()), |_| target.manager(plan).create_volumes(&plan.service))
}

pub(super) fn is_missing(plan: &AppPlan) -> bool {
    in_podman(plan).is_some_and(|image| !podman::has_image(image))
}

/// Takes every release of an app but one out of podman's store.
pub(super) fn prune(layout: &Layout, app: &str, keep: Option<&str>) -> Result<()> {
    for folder in fsx::entries(&layout.releases_dir(app))?.iter().filter(|folder| folder.join("oci-layout").exists()) {
        let release = folder.file_name().unwrap_or_default().to_string_lossy();
        if Some(&*release) != keep {
            podman::forget_image(&name(app, &release));
        }
    }
    Ok(())
}
