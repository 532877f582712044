//! The packages of one machine, as the carried ones are added to it.

use std::collections::{BTreeMap, BTreeSet};

use super::{Carried, Choice, Format, Need, Package, Place};

#[derive(Default)]
pub struct Inventory<'a> {
    packages: Vec<&'a Package>,
    /// Whether the machine's own packages are among them.
    complete: bool,
}

/// For each name, the packages that provide it and the version that each gives it.
struct Providers<'a>(BTreeMap<&'a str, Vec<(&'a Package, Option<&'a str>)>>);

impl Providers<'_> {
    fn meet(&self, need: &Need) -> bool {
        let providers = |choice: &Choice| self.0.get(choice.name.as_str()).into_iter().flatten();
        need.choices.iter().any(|choice| providers(choice).any(|(package, version)| package.meets(*version, choice)))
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

    /// Adds packages that are installed together, and says at `place` what they lack or break.
    pub fn install(&mut self, carried: &'a [Carried], place: &Place) {
        let Some(first) = carried.first() else { return };
        if self.complete && first.package.format == Format::Rpm {
            return place.error("these are .rpm files, but the machine's system has dpkg; carry .deb files");
        }
        let before = self.providers();
        self.packages.retain(|old| carried.iter().all(|new| new.package.name != old.name));
        let kept = self.packages.len();
        self.packages.extend(carried.iter().map(|new| &new.package));
        let after = self.providers();

        let mut assumed = BTreeSet::new();
        for (index, package) in self.packages.iter().enumerate() {
            for need in package.needs.iter().filter(|need| !after.meet(need)) {
                let (name, written) = (&package.name, &need.written);
                let named = |choice: &Choice| self.packages.iter().find(|it| it.name == choice.name);
                let others: Vec<_> = need.choices.iter().filter_map(named).collect();
                if index < kept {
                    let rule = format!("they replace what `{name}` needs, `{written}`; carry a `{name}` that matches");
                    place.require(!before.meet(need), rule);
                } else if !self.complete && others.len() < need.choices.len() {
                    assumed.insert(written.as_str());
                } else if let Some(Package { name: other, version, .. }) = others.first() {
                    place.error(format!("`{name}` needs `{written}`, but `{other}` is {version}; carry one that fits"));
                } else {
                    place.error(format!(
                        "`{name}` needs `{written}`, which is neither carried nor in the image; add it"
                    ));
                }
            }
        }
        warn_of(assumed, place);
    }

    /// Checks that the names of a cloud-config's `packages:` at `place` are there already.
    pub fn expect(&self, names: &[String], place: &Place) {
        let providers = self.providers().0;
        let missing =
            names.iter().map(String::as_str).filter(|name| !providers.contains_key(name) && !name.contains("${{"));
        if !self.complete {
            return warn_of(missing.collect(), &place.word("packages"));
        }
        for name in missing {
            let problem = format!("the package `{name}` is neither carried nor in the image");
            place.word(name).error(format!("{problem}; add its file to the machine's `packages`"));
        }
    }
}

fn warn_of(assumed: BTreeSet<&str>, place: &Place) {
    if !assumed.is_empty() {
        let list = Vec::from_iter(assumed).join(", ");
        place.warn(format!(
            "the packages of the system that this goes on are not known, so it is assumed to have: {list}"
        ));
    }
}
