//! Carried `.deb` and `.rpm` files, and whether they will install without a network.

mod carry;
mod deb;
mod file;
mod inventory;
mod overlap;
mod rpm;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use knarr::internal::fsx;
use knarr::internal::os_metadata::is_os_metadata;
use knarr::internal::packages::{Format, Package};

use super::checker::Checker;
use super::document::Location;
pub use carry::{add_listing, carry};
pub use deb::{DPKG_STATUS, installed, tar as deb_tar};
pub use file::{PackageFile, fits};
pub use inventory::Inventory;

/// Reads the file or folder that the entry at `location` gives as its `packages`.
pub fn load(checker: &Checker, location: &Location, written: Option<&str>) -> Vec<PackageFile> {
    let location = location.get("packages");
    let Some(files) = written.and_then(|written| location.ok(list(&checker.path(&location, written)?))) else {
        return Vec::new();
    };
    let mut carried: BTreeMap<String, PackageFile> = BTreeMap::new();
    for (path, format) in files {
        let (read, file) = (if format == Format::Deb { deb::read } else { rpm::read }, path.display());
        let read = read(&path).with_context(|| format!("{file} is not a whole package; fetch it again"));
        let Some(read) = location.ok(read) else { continue };
        let package = &read.package;
        let (found, arch) = (&package.arch, checker.arch.name());
        location.require(fits(package, checker.arch), format!("{file} is for {found}; fetch it for {arch}"));
        if let Some(twin) = carried.get(&package.name) {
            location.error(format!("{} and {file} are both `{}`; keep one", twin.path.display(), package.name));
        }
        carried.insert(package.name.clone(), read);
    }
    carried.into_values().collect()
}

fn list(path: &Path) -> Result<Vec<(PathBuf, Format)>> {
    let paths = if path.is_dir() { fsx::entries(path)? } else { vec![path.to_owned()] };
    let paths = paths.into_iter().filter(|path| !is_os_metadata(path));
    let files: Vec<_> = paths.filter_map(|path| Format::of(&path).map(|format| (path, format))).collect();
    match files.first() {
        None => bail!("there is no .deb or .rpm file at {}; name one, or the folder that holds them", path.display()),
        Some((_, first)) if files.iter().any(|(_, format)| format != first) => {
            bail!("{} has both .deb and .rpm files; keep those for the machine's system", path.display())
        }
        Some(_) => Ok(files),
    }
}

/// Reads the copy of dpkg's status file that the entry at `location` gives as `installed`.
pub fn load_installed(checker: &Checker, location: &Location, written: &str) -> Option<Vec<Package>> {
    let location = location.get("installed");
    let path = checker.file(&location, written)?;
    location.ok(fs_err::read(path).map_err(Into::into).and_then(|text| installed(&text)))
}
