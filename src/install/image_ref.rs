//! Which image an app runs in, and what podman calls it.

use super::payload::Payload;
use crate::product::{ComponentSpec, part};
use crate::service::Backend;

/// Whether an app has nothing to run but an image.
pub(crate) fn is_image_only(spec: &ComponentSpec, payload: &Payload) -> bool {
    spec.image.is_some() && !payload.has(&part::app(&spec.name))
}

/// The carried image that an app runs in under `manager`, if it runs in one.
pub(super) fn used<'a>(spec: &'a ComponentSpec, manager: Backend, payload: &Payload) -> Option<&'a str> {
    spec.image.as_deref().filter(|_| manager.runs_images() || is_image_only(spec, payload))
}

/// What podman calls a release. No registry is ever asked for a name under `localhost`.
pub(super) fn name(app: &str, release: &str) -> String {
    let plain: String = app.to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect();
    // The tag takes every name that an app can have; the repository does not.
    format!("localhost/knarr/{plain}:{app}-{release}")
}
