//! Carried `.deb` and `.rpm` files, and whether they will install without a network.

mod deb;
mod inventory;
mod rpm;

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{Checker, Place};
use crate::project::{Project, Source};
use crate::sbom;
use crate::stub::Arch;
pub use deb::{DPKG_STATUS, installed};
pub use inventory::Inventory;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Deb,
    Rpm,
}

pub struct Package {
    format: Format,
    pub name: String,
    version: String,
    pub arch: String,
    /// The names that it answers to, its own included, each with its version if it has one.
    provides: Vec<(String, Option<String>)>,
    needs: Vec<Need>,
}

/// A dependency, which any one of its choices meets.
struct Need {
    written: String,
    choices: Vec<Choice>,
}

struct Choice {
    name: String,
    /// A version, and how the provider's may compare with it.
    bound: Option<(String, Vec<Ordering>)>,
}

pub struct Carried {
    path: PathBuf,
    package: Package,
}

impl Package {
    pub fn fits(&self, arch: Arch) -> bool {
        ["all", "noarch", arch.name(), arch.debian_name()].contains(&self.arch.as_str())
    }

    /// Whether `choice` is met by this package providing its name at `version`.
    fn meets(&self, version: Option<&str>, choice: &Choice) -> bool {
        match (&choice.bound, version, self.format) {
            (None, ..) | (_, None, Format::Rpm) => true,
            (_, None, Format::Deb) => false,
            (Some((bound, allowed)), Some(version), Format::Deb) => {
                deb::compare(version, bound).is_some_and(|order| allowed.contains(&order))
            }
            (Some((bound, allowed)), Some(version), Format::Rpm) => allowed.contains(&rpm::compare(version, bound)),
        }
    }
}

/// Reads the file or folder that the entry at `place` gives as its `packages`.
pub fn load(checker: &Checker, place: &Place, written: Option<&str>) -> Vec<Carried> {
    let place = place.get("packages");
    let Some(files) = written.and_then(|written| place.ok(list(&checker.path(&place, written)?))) else {
        return Vec::new();
    };
    let mut carried: BTreeMap<String, Carried> = BTreeMap::new();
    for (path, format) in files {
        let (read, file) = (if format == Format::Deb { deb::read } else { rpm::read }, path.display());
        let package = read(&path).with_context(|| format!("{file} is not a whole package; fetch it again"));
        let Some(package) = place.ok(package) else { continue };
        let (found, arch) = (&package.arch, checker.arch.name());
        place.require(package.fits(checker.arch), format!("{file} is for {found}; fetch it for {arch}"));
        if let Some(twin) = carried.get(&package.name) {
            place.error(format!("{} and {file} are both `{}`; keep one", twin.path.display(), package.name));
        }
        carried.insert(package.name.clone(), Carried { path, package });
    }
    carried.into_values().collect()
}

fn list(path: &Path) -> Result<Vec<(PathBuf, Format)>> {
    let paths = if path.is_dir() { knarr::internal::fsx::entries(path)? } else { vec![path.to_owned()] };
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
pub fn carry(project: &mut Project, part: String, carried: &[Carried]) {
    let mut files = BTreeMap::new();
    for Carried { path, package: Package { format, name, version, arch, .. } } in carried {
        let file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let format = if *format == Format::Deb { "deb" } else { "rpm" };
        let package = sbom::Package { format, name: name.clone(), version: version.clone(), arch: arch.clone() };
        project.packages.insert(format!("{part}/{file}"), package);
        files.insert(file, path.clone());
    }
    if !files.is_empty() {
        project.parts.insert(part, Source::Files(files));
    }
}
