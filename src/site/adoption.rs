//! The values of a Compose project that is being adopted. Its data knows the passwords that it has now.

use anyhow::Result;

use super::desired::DesiredState;
use super::handle::Site;
use crate::install::compose::{self, Home};

/// Answers what is still open as the project's containers have it. A secret that they do not show is asked for, and not
/// generated.
pub(crate) fn inherit_values(site: &Site, desired: &mut DesiredState) -> Result<()> {
    let DesiredState { product, answers, adopt, .. } = desired;
    for app in Vec::from_iter(adopt.iter().filter_map(|name| product.apps.get(name)).cloned()) {
        let Some(project) = &app.compose else { continue };
        let (home, settings) = (Home { layout: site.layout(), app: &app.name }, answers.compose_settings(&app.name)?);
        let Some(values) = compose::values_in_use(home, project, &settings)? else { continue };
        for (name, value) in values {
            let is_default = product.values.get(&name).is_some_and(|spec| spec.default.as_ref() == Some(&value));
            // One that the release does not take is asked for, or has its default.
            if !is_default && !answers.given.contains_key(&name) {
                let _ = answers.set_text(product, &name, &value);
            }
        }
        for name in app.used_names()? {
            product.values.entry(name).and_modify(|spec| spec.generate = false);
        }
    }
    Ok(())
}
