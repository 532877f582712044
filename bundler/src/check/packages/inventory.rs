//! The packages of one machine, as the carried ones are added to it.

use std::collections::{BTreeMap, BTreeSet};

use super::package::{Alternative, Dependency, Format, Package, PackageFile};
use super::{deb, rpm};
use crate::check::document::Location;

#[derive(Default)]
pub struct Inventory<'a> {
    packages: Vec<&'a Package>,
    /// Whether the machine's own packages are among them.
    complete: bool,
}

/// For each name, the packages that provide it and the version that each gives it.
struct Providers<'a>(BTreeMap<&'a str, Vec<(&'a Package, Option<&'a str>)>>);

impl Providers<'_> {
    fn meet(&self, dependency: &Dependency) -> bool {
        let providers = |alternative: &Alternative| self.0.get(alternative.name.as_str()).into_iter().flatten();
        dependency
            .alternatives
            .iter()
            .any(|alternative| providers(alternative).any(|(package, version)| package.meets(*version, alternative)))
    }
}

impl Package {
    /// Whether `alternative` is met by this package providing its name at `version`.
    fn meets(&self, version: Option<&str>, alternative: &Alternative) -> bool {
        match (&alternative.bound, version, self.format) {
            (None, ..) | (_, None, Format::Rpm) => true,
            (_, None, Format::Deb) => false,
            (Some((bound, allowed)), Some(version), Format::Deb) => {
                deb::compare(version, bound).is_some_and(|order| allowed.contains(&order))
            }
            (Some((bound, allowed)), Some(version), Format::Rpm) => allowed.contains(&rpm::compare(version, bound)),
        }
    }
}

impl<'a> Inventory<'a> {
    pub fn of_image(installed: Option<&'a [Package]>) -> Self {
        Self { packages: installed.unwrap_or_default().iter().collect(), complete: installed.is_some() }
    }

    fn providers(&self) -> Providers<'a> {
        let mut providers = BTreeMap::<_, Vec<_>>::new();
        for package in &self.packages {
            for (name, version) in &package.provides {
                providers.entry(name.as_str()).or_default().push((*package, version.as_deref()));
            }
        }
        Providers(providers)
    }

    /// Adds packages that are installed together, and says at `location` what they lack or break.
    pub fn install(&mut self, carried: &'a [PackageFile], location: &Location) {
        let Some(first) = carried.first() else { return };
        if self.complete && first.package.format == Format::Rpm {
            return location.error("these are .rpm files, but the machine's system has dpkg; carry .deb files");
        }
        let before = self.providers();
        self.packages.retain(|old| carried.iter().all(|new| new.package.name != old.name));
        let kept = self.packages.len();
        self.packages.extend(carried.iter().map(|new| &new.package));
        let after = self.providers();

        let mut assumed = BTreeSet::new();
        for (index, package) in self.packages.iter().enumerate() {
            for dependency in package.dependencies.iter().filter(|dependency| !after.meet(dependency)) {
                let (name, written) = (&package.name, &dependency.written);
                let named = |alternative: &Alternative| self.packages.iter().find(|it| it.name == alternative.name);
                let others: Vec<_> = dependency.alternatives.iter().filter_map(named).collect();
                if index < kept {
                    let rule = format!("they replace what `{name}` needs, `{written}`; carry a `{name}` that matches");
                    location.require(!before.meet(dependency), rule);
                } else if !self.complete && others.len() < dependency.alternatives.len() {
                    assumed.insert(written.as_str());
                } else if let Some(Package { name: other, version, .. }) = others.first() {
                    location
                        .error(format!("`{name}` needs `{written}`, but `{other}` is {version}; carry one that fits"));
                } else {
                    location.error(format!(
                        "`{name}` needs `{written}`, which is neither carried nor in the image; add it"
                    ));
                }
            }
        }
        warn_of(assumed, location);
    }

    /// Checks that the names of a cloud-config's `packages:` at `location` are there already.
    pub fn expect(&self, names: &[String], location: &Location) {
        let providers = self.providers().0;
        let missing =
            names.iter().map(String::as_str).filter(|name| !providers.contains_key(name) && !name.contains("${{"));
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
