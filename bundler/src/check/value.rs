//! A value that the site is asked for.

use knarr::internal::product::{ValueSpec, template};

use super::checker::Checker;

pub fn check(checker: &Checker, name: &str, value: &ValueSpec) {
    let location = checker.root.get("values");
    let rule = "use letters, digits, `_`, `-` and `.`";
    location.key(name).require(template::is_name(name), format!("{name:?} cannot be a value's name: {rule}"));
    match value.default.as_deref() {
        Some(_) if value.generate => location.get(name).error("give `default` or `generate`, not both"),
        Some(default) if value.secret && !default.is_empty() => {
            location.get(name).get("default").warn("whoever has the installer can read this secret's default");
        }
        _ => {}
    }
}
