//! The parts that hold the carried packages, their headers and their list.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::Result;
use knarr::internal::packages::{HEADER_SUFFIX, ListedPackage, Listing, Package};
use knarr::internal::product::part;

use super::file::PackageFile;
use crate::project::{Project, Source};

/// Adds the part that carries these packages, if there are any. Preflight examines those that are `on_host` by their
/// headers.
pub fn carry(project: &mut Project, part: String, carried: &[PackageFile], on_host: bool) -> Result<()> {
    let (mut files, mut headers) = (BTreeMap::new(), BTreeMap::new());
    for PackageFile { path, package: Package { format, name, version, arch, .. }, header_bytes, .. } in carried {
        let file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let (name, version, arch) = (name.clone(), version.clone(), arch.clone());
        project.packages.insert(format!("{part}/{file}"), ListedPackage { format: *format, name, version, arch });
        if on_host {
            let mut header = Vec::new();
            fs_err::File::open(path)?.take(*header_bytes).read_to_end(&mut header)?;
            headers.insert(format!("{file}{HEADER_SUFFIX}"), project.generate(&header)?);
        }
        files.insert(file, path.clone());
    }
    for (part, files) in [(part::package_headers(&part), headers), (part, files)] {
        if !files.is_empty() {
            project.parts.insert(part, Source::Files(files));
        }
    }
    Ok(())
}

/// Adds the list of all that is carried, if anything is.
pub fn add_listing(project: &mut Project) -> Result<()> {
    let mut listing = Listing::new();
    for (path, package) in &project.packages {
        let (part, _) = path.rsplit_once('/').unwrap_or_default();
        listing.entry(part.to_owned()).or_default().push(package.clone());
    }
    if !listing.is_empty() {
        let file = project.generate(&serde_json::to_vec(&listing)?)?;
        project.parts.insert(part::PACKAGE_LIST.to_owned(), Source::File(file, 0o644));
    }
    Ok(())
}
