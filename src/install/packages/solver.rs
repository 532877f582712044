//! What installing packages together would leave unmet, broken or in conflict. It chooses nothing.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::package::{Dependency, Format, Package};

/// Orders two versions of a format, if both are versions.
pub type Compare<'a> = &'a dyn Fn(Format, &str, &str) -> Option<Ordering>;

pub enum Fault<'a> {
    /// A new package needs this.
    Unmet(&'a Package, &'a Dependency),
    /// An installed package needs this, and would lose it.
    Broken(&'a Package, &'a Dependency),
    /// The first declares that it cannot be beside the second. At least one of them is new.
    Conflict(&'a Package, &'a Package),
}

pub struct Simulation<'a> {
    /// All that is installed afterwards.
    pub packages: Vec<&'a Package>,
    /// Each package that is removed, and the one that supersedes it.
    pub removed: Vec<(&'a Package, &'a Package)>,
    pub faults: Vec<Fault<'a>>,
}

/// For each name, the packages that provide it and the version that each gives it.
struct Providers<'a, 'c> {
    by_name: BTreeMap<&'a str, Vec<(&'a Package, Option<&'a str>)>>,
    compare: Compare<'c>,
}

impl<'a, 'c> Providers<'a, 'c> {
    fn of(packages: &[&'a Package], compare: Compare<'c>) -> Self {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for package in packages {
            for (name, version) in &package.relations.provides {
                by_name.entry(name.as_str()).or_default().push((*package, version.as_deref()));
            }
        }
        Self { by_name, compare }
    }

    fn meeting(&self, dependency: &Dependency) -> Vec<&'a Package> {
        let mut found = Vec::new();
        for alternative in &dependency.alternatives {
            for (package, version) in self.by_name.get(alternative.name.as_str()).into_iter().flatten() {
                let meets = match (&alternative.bound, version) {
                    (None, _) => true,
                    (Some(_), None) => package.format == Format::Rpm,
                    (Some((bound, allowed)), Some(version)) => {
                        (self.compare)(package.format, version, bound).is_some_and(|order| allowed.contains(&order))
                    }
                };
                found.extend(meets.then_some(*package));
            }
        }
        found
    }
}

/// Installs `new` over `installed`. What is wrong among the installed packages already is no fault.
pub fn simulate<'a>(installed: &[&'a Package], new: &[&'a Package], compare: Compare) -> Simulation<'a> {
    let (mut gone, mut kept): (Vec<&Package>, Vec<&Package>) =
        installed.iter().partition(|old| new.iter().any(|package| package.name == old.name));
    let (others, mut removed) = (Providers::of(&kept, compare), Vec::new());
    for package in new {
        for old in package.relations.supersedes.iter().flat_map(|relation| others.meeting(relation)) {
            if let Some(index) = kept.iter().position(|it| it.name == old.name) {
                gone.push(kept.remove(index));
                removed.push((old, *package));
            }
        }
    }
    let packages = [&kept, new].concat();
    let [gone, added, after] = [&gone, new, &packages].map(|packages| Providers::of(packages, compare));

    let mut faults = Vec::new();
    let is_unmet = |dependency: &&Dependency| after.meeting(dependency).is_empty();
    for package in new {
        faults.extend(package.relations.depends.iter().filter(is_unmet).map(|it| Fault::Unmet(package, it)));
    }
    for package in &kept {
        let touched = package.relations.depends.iter().filter(|dependency| !gone.meeting(dependency).is_empty());
        faults.extend(touched.filter(is_unmet).map(|it| Fault::Broken(package, it)));
    }
    for (declaring, among) in [(new, &after), (&kept, &added)] {
        for package in declaring {
            let others = package.relations.conflicts.iter().flat_map(|relation| among.meeting(relation));
            faults.extend(others.filter(|other| other.name != package.name).map(|it| Fault::Conflict(package, it)));
        }
    }
    Simulation { packages, removed, faults }
}
