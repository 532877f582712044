//! A value that the site is asked for.

use knarr::internal::product::{ValueSpec, template};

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
