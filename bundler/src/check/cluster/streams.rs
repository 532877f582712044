//! The vendor's YAML as it is carried, and answers that a site could give to it.

use anyhow::Result;
use knarr::internal::cluster::ClusterPlan;
use knarr::internal::product::cluster::ClusterSpec;
use knarr::internal::product::yaml::Node;
use knarr::internal::product::{Constraint, template, yaml_data};
use serde_json::Value;

use crate::check::checker::Checker;

/// Where `${{ image.NAME }}` is at build time.
pub const STAND_IN_REGISTRY: &str = "knarr.invalid/";

/// The documents of a file, without their comments. Each `${{` stays literal unless it `is_meant`.
pub fn normalise(text: &str, what: &str, is_meant: &dyn Fn(&str) -> bool) -> Result<String> {
    let mut escape = |scalar: &str| {
        let mut pieces = scalar.split("${{");
        let escaped = pieces.next().map(str::to_owned).unwrap_or_default();
        let escaped = pieces.fold(escaped, |done, piece| {
            let name = piece.split_once("}}").and_then(|(inside, _)| template::Reference::parse(inside).ok());
            let stays = is_meant(name.map_or("", |reference| reference.name));
            format!("{done}{}{piece}", if stays { "${{" } else { "$${{" })
        });
        Ok(Some(escaped).filter(|escaped| escaped != scalar))
    };
    let (mut stream, mut lines_before) = (String::new(), 0);
    for document in yaml_data::documents(text) {
        // Blank lines stand for the earlier documents, so that a mistake has its line in the file.
        let node =
            Node::parse(document, what).or_else(|_| Node::parse(&("\n".repeat(lines_before) + document), what))?;
        stream += &format!("---\n{}\n", node.write(0, &mut escape)?);
        lines_before += document.matches('\n').count();
    }
    Ok(stream)
}

pub fn as_written(stream: &str) -> Result<Vec<Value>> {
    yaml_data::objects(stream, "it", &mut yaml_data::as_written)
}

pub fn note_variables(checker: &Checker, stream: &str, spec: &mut ClusterSpec) -> Result<()> {
    yaml_data::objects(stream, "it", &mut |scalar, _| {
        spec.variables.extend(template::names(scalar)?);
        Ok(None)
    })?;
    let is_typed =
        |name: &&String| match checker.manifest.values.get(*name).and_then(|value| value.0.constraint.as_ref()) {
            Some(Constraint::Port | Constraint::Number { .. }) => true,
            Some(Constraint::Choice { of }) => of.iter().all(|choice| ["true", "false"].contains(&choice.as_str())),
            _ => false,
        };
    spec.typed = spec.variables.iter().filter(is_typed).cloned().collect();
    Ok(())
}

/// The app with answers that a site could give: first the defaults, and then each other choice in turn.
pub fn stand_ins(checker: &Checker, spec: &ClusterSpec) -> Vec<ClusterPlan> {
    let value = |name: &String| checker.manifest.values.get(name).map(|value| &value.0);
    let answer = |name: &String| match (value(name), name.strip_prefix("image.")) {
        (Some(value), _) => crate::check::value::stand_in(name, value),
        (None, Some(image)) => format!("{STAND_IN_REGISTRY}{image}@sha256:{}", "0".repeat(64)),
        (None, None) => format!("value-of-{}", name.to_lowercase()),
    };
    let values = spec.variables.iter().map(|name| (name.clone(), answer(name))).collect();
    let mut plans = vec![ClusterPlan { spec: spec.clone(), values, ..ClusterPlan::default() }];
    for name in &spec.variables {
        let Some(Constraint::Choice { of }) = value(name).and_then(|value| value.constraint.as_ref()) else { continue };
        for choice in of.iter().filter(|choice| **choice != answer(name)) {
            let mut other = plans[0].clone();
            other.values.insert(name.clone(), choice.clone());
            plans.push(other);
        }
    }
    plans
}
