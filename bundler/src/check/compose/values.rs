//! What each of the product's values does to a project. Compose is asked again with another answer, and the models are
//! compared.

use std::collections::BTreeMap;

use anyhow::Result;
use knarr::internal::docker::{definition, entries};
use knarr::internal::product::compose::ComposeSpec;
use knarr::internal::product::{Constraint, ValueSpec, template};
use knarr::product::{ComponentSpec, FileSource};
use serde_json::Value;

use crate::check::checker::Checker;
use crate::check::document::Location;
use crate::compose::{Project, describe, published_ports};

/// An answer that a site could give.
fn stand_in(name: &str, value: &ValueSpec, project: &Project) -> String {
    let vendors = project.settings.get(name).filter(|setting| !value.secret && !setting.is_empty());
    vendors.filter(|_| value.default.is_none()).cloned().unwrap_or_else(|| crate::check::value::stand_in(name, value))
}

/// Answers that differ from `answer`.
fn others(answer: &str, value: &ValueSpec) -> Vec<String> {
    match (&value.constraint, answer, answer.parse::<i32>()) {
        (Some(Constraint::Choice { of }), ..) => of.iter().filter(|choice| *choice != answer).cloned().collect(),
        (_, _, Ok(number)) => vec![if number == 65535 { number - 1 } else { number.saturating_add(1) }.to_string()],
        (_, "true", _) => vec!["false".to_owned()],
        (_, "false", _) => vec!["true".to_owned()],
        _ => vec![format!("{answer}x")],
    }
}

/// Puts the app's templates into the copy that Compose reads, since one may be an env file.
pub(super) fn render_templates(checker: &Checker, project: &Project, spec: &ComponentSpec) -> Result<()> {
    let answer = |name: &str| checker.manifest.values.get(name).map_or("1".into(), |it| stand_in(name, &it.0, project));
    spec.files.iter().try_for_each(|(path, source)| {
        let text = match source {
            FileSource::Template(text) => template::expand(text, |name| Ok(answer(name))).unwrap_or_default(),
            _ => String::new(),
        };
        project.draft.write(path, text.as_bytes())
    })
}

/// An answer for each value that is a variable of the project. It says which required variables nothing sets.
pub(super) fn stand_ins(checker: &Checker, location: &Location, project: &Project) -> Option<BTreeMap<String, String>> {
    let (mut answers, mut required, mut blank) = (BTreeMap::new(), Vec::new(), Vec::new());
    for (name, variable) in &project.variables {
        let is_set = project.sets(name);
        match checker.manifest.values.get(name).filter(|value| value.0.certificate.is_none()) {
            Some(value) => drop(answers.insert(name.clone(), stand_in(name, &value.0, project))),
            None if ["PWD", "HOME", "PATH", "COMPOSE_PROJECT_NAME"].contains(&name.as_str()) => {}
            None if variable.is_required && (!is_set || project.settings.get(name).is_some_and(String::is_empty)) => {
                required.push(name.as_str())
            }
            None if variable.is_needed && !is_set => blank.push(name.as_str()),
            None => {}
        }
    }
    let remedy = "add each to `values`, or set it in the project's env file";
    if !blank.is_empty() {
        location.warn(format!("nothing sets the variables {}, so they will be empty; {remedy}", blank.join(", ")));
    }
    // One of a service that no profile enables may not be missed.
    if required.is_empty() || project.model(&answers).is_ok() {
        required.retain(|name| project.variables[*name].is_secret);
    }
    location
        .require(required.is_empty(), format!("the project requires the variables {}; {remedy}", required.join(", ")));
    required.is_empty().then_some(answers)
}

/// Notes in `whole` which services each value reaches, and gives `spec` the project's ports. Gives the other models.
pub(super) fn trace(
    checker: &Checker,
    location: &Location,
    project: &Project,
    (answers, model): (&BTreeMap<String, String>, &Value),
    whole: &mut ComposeSpec,
    spec: &mut ComponentSpec,
) -> Vec<Value> {
    let mut ports: BTreeMap<_, _> = entries(&model["services"]).map(|(name, it)| (name, published_ports(it))).collect();
    let mut variants = Vec::new();
    for (name, answer) in answers {
        let (value, at) = (&checker.manifest.values[name].0, checker.root.get("values").key(name));
        let secrets = |definition: Value| definition.to_string().contains(&format!(r#""environment":"{name}""#));
        for other in others(answer, value) {
            let mut changed = answers.clone();
            changed.insert(name.clone(), other.clone());
            let Ok(variant) = project.model(&changed) else {
                whole.services.values_mut().for_each(|service| service.variables.extend([name.clone()]));
                continue;
            };
            let fixed = |model: &Value| {
                let images = entries(&model["services"]).map(|(name, it)| (name.clone(), it["image"].clone()));
                (model["name"].clone(), Vec::from_iter(images))
            };
            if fixed(&variant) != fixed(model) {
                at.error("it would choose the project's name, services or images, which the build fixes; set it in the project's env file instead");
                continue;
            }
            for (service, described) in &mut whole.services {
                let [before, after] = [model, &variant].map(|model| &model["services"][service]);
                if definition(model, service) != definition(&variant, service) || secrets(definition(model, service)) {
                    described.variables.insert(name.clone());
                }
                let is_whole = |(key, text): &(&String, &Value)| *text == answer && after["environment"][key] == other;
                described.value_of.extend(
                    entries(&before["environment"]).filter(is_whole).map(|(key, _)| (key.clone(), name.clone())),
                );
                let moved = describe(&variant, service);
                if (&moved.mounts, &moved.host_paths)
                    != (&describe(model, service).mounts, &describe(model, service).host_paths)
                {
                    described.host_paths.insert(format!("that the value {name} names"), true);
                }
                described.privileges.extend(Vec::from_iter(
                    moved.privileges.into_iter().filter(|it| !described.privileges.contains(it)),
                ));
                let old = published_ports(before);
                let slots = ports.get_mut(service).into_iter().flatten().zip(old.iter().zip(published_ports(after)));
                for (slot, (old, new)) in slots.filter(|(_, (old, new))| *old != new) {
                    let protocol = old.as_ref().and_then(|old| old.strip_prefix(answer.as_str()));
                    let follows = protocol.filter(|it| new == Some(format!("{other}{it}")) && !value.secret);
                    *slot = follows.map(|protocol| format!("${{{{ {name} }}}}{protocol}"));
                    if follows.is_none() {
                        location.warn(format!("preflight cannot test the port of service {service} that `{name}` chooses; make that a Port"));
                    }
                }
            }
            variants.push(variant);
        }
    }
    for port in ports.into_values().flatten().flatten() {
        match port.parse() {
            Ok(number) if !spec.ports.contains(&number) => spec.ports.push(number),
            Err(_) if !spec.port_templates.contains(&port) => spec.port_templates.push(port),
            _ => {}
        }
    }
    variants
}
