//! The layers that several images have.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use knarr::internal::docker::{items, text};
use knarr::internal::product::part;

use crate::image::blob_path;
use crate::import::Bundle;
use crate::project::{Project, Source};

/// Takes each such layer out of its images' layouts, and makes it a part. Gives that part for each path.
pub(super) fn take_out(project: &mut Project) -> Result<BTreeMap<String, String>> {
    let mut holders = BTreeMap::<String, BTreeSet<_>>::new();
    for (name, source) in &project.parts {
        let Source::Bundle(Bundle { path, .. }) = source else { continue };
        let Some(image) = project.images.iter().find(|image| image.path() == path) else { continue };
        for layer in items(&image.manifest()?["layers"]) {
            let digest = text(&layer["digest"]).trim_start_matches("sha256:").to_owned();
            holders.entry(digest).or_default().insert((name.clone(), blob_path(path, layer)?));
        }
    }
    let mut map = BTreeMap::new();
    for (digest, holders) in holders.into_iter().filter(|(_, holders)| holders.len() > 1) {
        for (image, file) in holders {
            map.insert(format!("{image}/blobs/sha256/{digest}"), part::layer(&digest));
            if project.parts.contains_key(&part::layer(&digest)) {
                fs_err::remove_file(file)?;
                continue;
            }
            // Beside the layout, and so on the same file system.
            let beside = tempfile::NamedTempFile::new_in(file.ancestors().nth(4).unwrap_or(&file))?.into_temp_path();
            fs_err::rename(file, &beside)?;
            project.parts.insert(part::layer(&digest), Source::Large(beside.to_path_buf()));
            project.generated.push(beside);
        }
    }
    Ok(map)
}
