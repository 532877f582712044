//! How far a change reaches within a project. It follows the rules that hold between apps.

use std::collections::BTreeSet;

use super::plan::ComposePlan;
use crate::product::compose::{ComposeService, overlap};

/// What becomes of each service when a project goes from one plan to another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServiceScope {
    /// They get new containers.
    pub recreated: BTreeSet<String>,
    /// Their containers are stopped, and started again.
    pub restarted: BTreeSet<String>,
    /// They keep running, and their data is in no snapshot.
    pub spared: BTreeSet<String>,
    pub removed: BTreeSet<String>,
    /// Whether the site's override may give more of the services new containers.
    pub may_recreate_more: bool,
    /// Whether a one-shot service has new software.
    pub migrates: bool,
}

impl ServiceScope {
    pub const fn empty() -> Self {
        Self {
            recreated: BTreeSet::new(),
            restarted: BTreeSet::new(),
            spared: BTreeSet::new(),
            removed: BTreeSet::new(),
            may_recreate_more: false,
            migrates: false,
        }
    }

    pub fn between(old: &ComposePlan, new: &ComposePlan) -> Self {
        let (before, services) = (&old.spec.services, &new.spec.services);
        let select = |wanted: &dyn Fn(&String, &ComposeService) -> bool| -> BTreeSet<String> {
            services.iter().filter(|(name, service)| wanted(name, service)).map(|(name, _)| name.clone()).collect()
        };
        // A carried file may be a migration, so whatever comes with a release counts as software.
        let software = select(&|name, it| {
            before.get(name).is_none_or(|old| (&old.digest, &old.image_id) != (&it.digest, &it.image_id))
        });
        let recreated = select(&|name, _| old.fingerprint(name) != new.fingerprint(name));
        let removed: BTreeSet<String> = before.keys().filter(|name| !services.contains_key(*name)).cloned().collect();

        let writes_to =
            |writer: &ComposeService, name: &String| writer.writes.as_ref().is_none_or(|it| it.contains(name));
        let mut stopped = select(&|name, _| software.iter().any(|it| it == name || writes_to(&services[it], name)));
        grow(&mut stopped, |stopped| select(&|_, service| stopped.iter().any(|name| writes_to(service, name))));
        stopped.extend(recreated.iter().chain(&removed).cloned());
        grow(&mut stopped, |stopped| {
            let all = || stopped.iter().flat_map(|name| [before.get(name), services.get(name)]).flatten();
            select(&|_, service| {
                service.tied_to.iter().any(|other| stopped.contains(other)) || all().any(|it| overwrites(it, service))
            })
        });

        let mut scope = Self {
            restarted: select(&|name, _| stopped.contains(name) && !recreated.contains(name)),
            spared: select(&|name, _| !stopped.contains(name)),
            may_recreate_more: old.settings.site_override != new.settings.site_override,
            migrates: software.iter().any(|name| services[name].is_one_shot),
            recreated,
            removed,
        };
        // An override can give any service any mount, which only Compose could tell.
        if old.settings != new.settings || new.settings.site_override.is_some() {
            scope.spare_none();
        }
        scope
    }

    pub fn spare_none(&mut self) {
        self.restarted.append(&mut self.spared);
    }
}

/// Adds what `more` gives until that adds nothing.
fn grow(set: &mut BTreeSet<String>, more: impl Fn(&BTreeSet<String>) -> BTreeSet<String>) {
    let mut size = usize::MAX;
    while std::mem::replace(&mut size, set.len()) != size {
        set.extend(more(set));
    }
}

/// Whether restoring what one service can write would touch what another has mounted.
fn overwrites(writer: &ComposeService, other: &ComposeService) -> bool {
    let mut written = writer.mounts.iter().filter(|(_, writable)| **writable);
    written.any(|(path, _)| other.mounts.keys().any(|mount| overlap(path, mount)))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::install::Variables;
    use crate::product::compose::ComposeSpec;

    /// `web` writes to `db`, and shares a volume with `cdn`. `vpn` is in the network of `proxy`.
    fn project() -> ComposePlan {
        let service = |writes: &[&str]| ComposeService {
            writes: Some(writes.iter().map(|&name| name.to_owned()).collect()),
            ..ComposeService::default()
        };
        let with_files =
            |service, writable| ComposeService { mounts: [("volumes/files".into(), writable)].into(), ..service };
        let services = [
            ("db", service(&[])),
            ("web", with_files(service(&["db"]), true)),
            ("cdn", with_files(service(&[]), false)),
            ("proxy", service(&[])),
            ("vpn", ComposeService { tied_to: vec!["proxy".into()], ..service(&[]) }),
        ];
        let spec = ComposeSpec { services: services.map(|(name, it)| (name.to_owned(), it)).into(), ..<_>::default() };
        ComposePlan::resolve(&spec, &Variables::default(), BTreeMap::new()).unwrap()
    }

    /// The services that are recreated, and those that are restarted.
    fn after(name: &str, change: impl Fn(&mut ComposeService)) -> [String; 2] {
        let mut new = project();
        change(new.spec.services.get_mut(name).unwrap());
        let scope = ServiceScope::between(&project(), &new);
        [scope.recreated, scope.restarted].map(|names| Vec::from_iter(names).join(" "))
    }

    #[test]
    fn a_change_stops_what_it_can_reach_and_no_more() {
        let image = |service: &mut ComposeService| service.image_id = "new".into();
        assert_eq!(after("cdn", image), ["cdn", ""]);
        assert_eq!(after("proxy", image), ["proxy", "vpn"]);
        assert_eq!(after("web", image), ["web", "cdn db"]);
        assert_eq!(after("db", image), ["db", "cdn web"]);
        assert_eq!(after("db", |db| drop(db.env.insert("A".into(), "b".into()))), ["db", ""]);
        assert_eq!(after("cdn", |cdn| (cdn.digest, cdn.writes) = ("new".into(), None)), ["cdn", "db proxy vpn web"]);
        assert_eq!(after("cdn", |_| ()), ["", ""]);
    }
}
