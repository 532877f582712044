//! A value that the site is asked for.

use knarr::internal::product::{Constraint, ValueSpec, template};

use super::certificate;
use super::checker::Checker;

pub fn check(checker: &Checker, name: &str, value: &ValueSpec) {
    let location = checker.root.get("values");
    let rule = "use letters, digits, `_`, `-` and `.`";
    location.key(name).require(template::is_name(name), format!("{name:?} cannot be a value's name: {rule}"));
    value.certificate.iter().for_each(|spec| certificate::check(checker, name, spec));
    let fits = value.length.is_none_or(|length| value.generate && (8..=1024).contains(&length));
    location.get(name).get("length").require(fits, "`length` goes with `generate: true`, and is from 8 to 1024");
    match value.default.as_deref() {
        Some(_) if value.generate => location.get(name).error("give `default` or `generate`, not both"),
        Some(default) if value.secret && !default.is_empty() => {
            location.get(name).get("default").warn("whoever has the installer can read this secret's default");
        }
        _ => {}
    }
    let (Some(constraint), location) = (&value.constraint, location.get(name)) else { return };
    location.require(!value.generate, "a generated secret might not match; give `pattern` or `generate`, not both");
    let written = if location.has("of") { location.get("of") } else { location.get("pattern") };
    if let (Some(()), Some(default)) = (written.ok(constraint.validate()), &value.default) {
        location.get("default").ok(constraint.check("the default", default.as_bytes(), value.secret));
    }
}

/// An answer that a site could give.
pub fn stand_in(name: &str, value: &ValueSpec) -> String {
    value.default.clone().unwrap_or_else(|| match &value.constraint {
        Some(Constraint::Port) => "49151".to_owned(),
        Some(Constraint::Number { min, .. }) => min.unwrap_or(1).to_string(),
        Some(Constraint::Choice { of }) => of.first().cloned().unwrap_or_default(),
        // As long as a real one, since a chart may insist on a length.
        _ if value.generate => "x".repeat(value.length.unwrap_or(32).min(1024) as usize),
        _ => format!("value-of-{}", name.to_lowercase()),
    })
}
