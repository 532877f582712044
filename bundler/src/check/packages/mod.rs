//! Carried `.deb` and `.rpm` files, and whether they will install without a network.

mod deb;
mod inventory;
mod package;
mod rpm;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use knarr::internal::fsx;

use super::checker::Checker;
use super::document::Location;
use crate::project::{PackageInfo, Project, Source};
pub use deb::{DPKG_STATUS, installed};
pub use inventory::Inventory;
use package::Format;
pub use package::{Package, PackageFile};

/// Reads the file or folder that the entry at `location` gives as its `packages`.
pub fn load(checker: &Checker, location: &Location, written: Option<&str>) -> Vec<PackageFile> {
    let location = location.get("packages");
    let Some(files) = written.and_then(|written| location.ok(list(&checker.path(&location, written)?))) else {
        return Vec::new();
    };
    let mut carried: BTreeMap<String, PackageFile> = BTreeMap::new();
    for (path, format) in files {
        let (read, file) = (if format == Format::Deb { deb::read } else { rpm::read }, path.display());
        let package = read(&path).with_context(|| format!("{file} is not a whole package; fetch it again"));
        let Some(package) = location.ok(package) else { continue };
        let (found, arch) = (&package.arch, checker.arch.name());
        location.require(package.fits(checker.arch), format!("{file} is for {found}; fetch it for {arch}"));
        if let Some(twin) = carried.get(&package.name) {
            location.error(format!("{} and {file} are both `{}`; keep one", twin.path.display(), package.name));
        }
        carried.insert(package.name.clone(), PackageFile { path, package });
    }
    carried.into_values().collect()
}

fn list(path: &Path) -> Result<Vec<(PathBuf, Format)>> {
    let paths = if path.is_dir() { fsx::entries(path)? } else { vec![path.to_owned()] };
    let format = |path: &Path| match path.extension()?.to_str()? {
        "deb" => Some(Format::Deb),
        "rpm" => Some(Format::Rpm),
        _ => None,
    };
    let files: Vec<_> = paths.into_iter().filter_map(|path| format(&path).map(|format| (path, format))).collect();
    match files.first() {
        None => bail!("there is no .deb or .rpm file at {}; name one, or the folder that holds them", path.display()),
        Some((_, first)) if files.iter().any(|(_, format)| format != first) => {
            bail!("{} has both .deb and .rpm files; keep those for the machine's system", path.display())
        }
        Some(_) => Ok(files),
    }
}

/// Adds the part that carries these packages, if there are any.
pub fn carry(project: &mut Project, part: String, carried: &[PackageFile]) {
    let mut files = BTreeMap::new();
    for PackageFile { path, package: Package { format, name, version, arch, .. } } in carried {
        let file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let format = if *format == Format::Deb { "deb" } else { "rpm" };
        let package = PackageInfo { format, name: name.clone(), version: version.clone(), arch: arch.clone() };
        project.packages.insert(format!("{part}/{file}"), package);
        files.insert(file, path.clone());
    }
    if !files.is_empty() {
        project.parts.insert(part, Source::Files(files));
    }
}
