//! Carrying content once, however many parts have it.

mod bundles;
mod layers;

use anyhow::Result;
use knarr::internal::archive::SHARED_PART;

use crate::project::{Project, Source};

/// Takes what is repeated out of the project's parts, and adds the map that says where it belongs.
pub fn carry_once(project: &mut Project) -> Result<()> {
    let mut places = layers::take_out(project)?;
    places.extend(bundles::take_out(project)?);
    if !places.is_empty() {
        let file = project.generate(format!("{}\n", serde_json::to_string_pretty(&places)?).as_bytes())?;
        project.parts.insert(SHARED_PART.to_owned(), Source::File(file, 0o644));
    }
    project.shared = places;
    Ok(())
}
