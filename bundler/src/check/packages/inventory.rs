//! The packages of one machine, as the carried ones are added to it.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use knarr::internal::packages::{Alternative, Fault, Format, Package, compare_rpm, simulate};

use super::file::PackageFile;
use super::{deb, overlap};
use crate::check::document::Location;

#[derive(Default)]
pub struct Inventory<'a> {
    packages: Vec<&'a Package>,
    /// Whether the machine's own packages are among them.
    complete: bool,
    /// Where its own packages are said to be.
    origin: &'static str,
    carried: Vec<&'a PackageFile>,
}

fn compare(format: Format, left: &str, right: &str) -> Option<Ordering> {
    match format {
        Format::Deb => deb::compare(left, right),
        Format::Rpm => Some(compare_rpm(left, right)),
    }
}

impl<'a> Inventory<'a> {
    pub fn of_image(installed: Option<&'a [Package]>) -> Self {
        let packages = installed.unwrap_or_default().iter().collect();
        Self { packages, complete: installed.is_some(), origin: "in the image", carried: Vec::new() }
    }

    pub fn of_host(installed: Option<&'a [Package]>) -> Self {
        Self { origin: "in the host's `installed`", ..Self::of_image(installed) }
    }

    /// Adds packages that are installed together, and says at `location` what they lack or break.
    pub fn install(&mut self, carried: &'a [PackageFile], location: &Location) {
        let Some(first) = carried.first() else { return };
        self.carried.extend(carried);
        if self.complete && first.package.format == Format::Rpm {
            return location.error("these are .rpm files, but the machine's system has dpkg; carry .deb files");
        }
        // As on site, a newer package stays.
        let is_older = |new: &Package| {
            let newer = |old: &&Package| compare(new.format, &old.version, &new.version) == Some(Ordering::Greater);
            self.packages.iter().filter(|old| old.name == new.name).any(newer)
        };
        let new: Vec<_> = carried.iter().map(|file| &file.package).filter(|new| !is_older(new)).collect();
        let result = simulate(&self.packages, &new, &compare);
        self.packages = result.packages;

        let mut assumed = BTreeSet::new();
        for fault in result.faults {
            match fault {
                Fault::Broken(Package { name, .. }, dependency) => location.error(format!(
                    "they replace what `{name}` needs, `{}`; carry a `{name}` that matches",
                    dependency.written
                )),
                Fault::Conflict(one, other) => location.error(format!(
                    "`{}` {} conflicts with `{}` {}; carry versions that go together",
                    one.name, one.version, other.name, other.version
                )),
                Fault::Unmet(Package { name, .. }, dependency) => {
                    let needs = format!("`{name}` needs `{}`", dependency.written);
                    let named = |wanted: &Alternative| self.packages.iter().find(|it| it.name == wanted.name);
                    let others: Vec<_> = dependency.alternatives.iter().filter_map(named).collect();
                    if !self.complete && others.len() < dependency.alternatives.len() {
                        assumed.insert(dependency.written.as_str());
                    } else if let Some(Package { name: other, version, .. }) = others.first() {
                        location.error(format!("{needs}, but `{other}` is {version}; carry one that fits"));
                    } else {
                        location.error(format!("{needs}, which is neither carried nor {}; add it", self.origin));
                    }
                }
            }
        }
        warn_of(assumed, location);
    }

    /// Whether the machine is known to have none of these packages.
    pub fn lacks_all(&self, names: &[&str]) -> bool {
        self.complete && !self.packages.iter().any(|package| names.contains(&package.name.as_str()))
    }

    /// Checks that no carried package claims the folders or the service of the app that is named at `location`.
    pub fn make_room_for(&self, app: &str, location: &Location) {
        overlap::check(app, &self.carried, location);
    }

    /// Checks that the names of a cloud-config's `packages:` at `location` are there already.
    pub fn expect(&self, names: &[String], location: &Location) {
        let provided = self.packages.iter().flat_map(|package| &package.relations.provides);
        let provided: BTreeSet<_> = provided.map(|(name, _)| name.as_str()).collect();
        let missing = names.iter().map(String::as_str).filter(|name| !provided.contains(name) && !name.contains("${{"));
        if !self.complete {
            return warn_of(missing.collect(), &location.word("packages"));
        }
        for name in missing {
            let problem = format!("the package `{name}` is neither carried nor in the image");
            location.word(name).error(format!("{problem}; add its file to the machine's `packages`"));
        }
    }
}

fn warn_of(assumed: BTreeSet<&str>, location: &Location) {
    if !assumed.is_empty() {
        let list = Vec::from_iter(assumed).join(", ");
        location.warn(format!(
            "the packages of the system that this goes on are not known, so it is assumed to have: {list}"
        ));
    }
}
