//! Carrying content once, however many parts have it.

mod bundles;
mod layers;

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use knarr::internal::archive::SHARED_PART;

use crate::project::{Project, Source};

/// Each path that is left out of its part, with the part that has its content.
type Places = BTreeMap<String, String>;

/// Takes what is repeated out of the project's parts, and adds the map that says where it belongs.
pub fn carry_once(project: &mut Project) -> Result<()> {
    let mut places = layers::take_out(project)?;
    places.extend(bundles::take_out(project)?);
    if !places.is_empty() {
        let mut file = tempfile::NamedTempFile::new()?;
        writeln!(file, "{}", serde_json::to_string_pretty(&places)?)?;
        project.parts.insert(SHARED_PART.to_owned(), Source::File(file.path().to_owned(), 0o644));
        project.generated.push(file.into_temp_path());
    }
    Ok(())
}
