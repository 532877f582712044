//! The vendor's secrets: none is carried unless the manifest says so.

use std::collections::{BTreeMap, BTreeSet};

use knarr::internal::docker::{entries, text};
use knarr::internal::product::compose::ComposeSpec;
use knarr::product::ComponentSpec;
use serde_json::Value;

use crate::check::document::Location;
use crate::compose::{Project, Withheld, binds, is_secret};
use crate::manifest::Compose;

/// `model` has the manifest's `env` in it.
pub(super) fn check(
    location: &Location,
    project: &Project,
    written: &Compose,
    model: &Value,
    whole: &ComposeSpec,
    spec: &ComponentSpec,
) {
    let mounted =
        BTreeSet::from_iter(entries(&model["services"]).flat_map(|(_, it)| binds(model, it)).map(|it| it.source));
    for secret @ Withheld { file, name, .. } in &project.withheld {
        let reached = entries(&model["services"]).filter(|(_, service)| secret.reaches(service));
        let services = Vec::from_iter(reached.map(|(name, _)| name.as_str()));
        let is_source = |(_, it): (&String, &Value)| it["environment"] == **name || secret.reaches(it);
        let is_used = ["secrets", "configs"].iter().any(|kind| entries(&model[kind]).any(is_source));
        let own = file.as_ref().or(project.env_file.as_ref());
        let remedy = match file {
            _ if own.is_some_and(|own| mounted.contains(own) && !spec.files.contains_key(own)) => {
                "a service mounts that file, so make it one of the `templates`".to_owned()
            }
            None if is_used || !services.is_empty() => format!("add {name:?}: Secret(generate: true) to `values`"),
            Some(_) if !services.is_empty() => {
                format!("give it to {} from a Secret value, as their `env` in `services`", services.join(" and "))
            }
            _ => continue,
        };
        let file = own.map_or("the env file", String::as_str);
        location.error(format!(
            "{name} in {file} looks secret, and so is not carried; {remedy}. To carry it for anyone to read, name it in `public`"
        ));
    }

    let mut literals = BTreeMap::<&str, Vec<&str>>::new();
    for (name, service) in entries(&model["services"]) {
        for (variable, value) in entries(&service["environment"]) {
            let is_written = |value: &str| {
                project.inputs.iter().any(|(path, it)| !project.env_files.contains(path) && it.contains(value))
            };
            let value = text(value);
            let is_settled = written.public.contains(variable) || whole.services[name].value_of.contains_key(variable);
            if !value.is_empty() && is_secret(variable, value) && is_written(value) && !is_settled {
                literals.entry(variable).or_default().push(name);
            }
        }
    }
    for (variable, services) in literals {
        location.warn(format!(
            "{variable} of {} is written in a Compose file, so every site gets the same and anyone can read it; give it \
             from a Secret value, as `env` in `services`, or name it in `public`",
            services.join(" and ")
        ));
    }
}
