//! Which `${{ names }}` a string may use.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::ops::Range;

use knarr::internal::product::template::{self, Reference};

use super::checker::Checker;
use super::document::Location;

/// The vars that the steps so far have set.
#[derive(Default)]
pub struct Vars {
    pub known: BTreeSet<String>,
    /// Whether a module has run, which may have set any other.
    pub open: bool,
}

/// Whether a string may hold secrets.
#[derive(Clone, Copy)]
pub enum Secrets<'a> {
    Allowed,
    /// With the reason and the remedy.
    Refused(&'a str),
    /// Only those that a module declares.
    Declared(&'a [String]),
}

/// What the strings of one step can use.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub checker: &'a Checker<'a>,
    pub vars: &'a Vars,
    /// Whether they are an app's, and so can name its folders.
    pub app: bool,
}

impl Scope<'_> {
    /// Checks a string that is written at or within `location`.
    pub fn text(&self, location: &Location, text: &str, secrets: Secrets) {
        match template::names(text) {
            Ok(names) => BTreeSet::from_iter(names).iter().for_each(|name| self.name(location, name, secrets)),
            Err(error) => location.within(|source| use_of(source, |name| name.is_none())).error(error),
        }
    }

    pub fn name(&self, location: &Location, name: &str, secrets: Secrets) {
        // Finding the place takes a pass over the text, so it is done only for a mistake.
        let location = LazyCell::new(|| location.within(|source| use_of(source, |found| found == Some(name))));
        let own: &[&str] = if self.app { &template::APP_NAMES } else { &[] };
        let is_value = self.checker.declares("values", name) || self.checker.certificate_part(name).is_some();
        let is_var = self.vars.known.contains(name) || own.contains(&name);
        let is_known = is_value || is_var;
        if let Some(mistake) = self.checker.misused_certificate(name).filter(|_| is_value || !is_var) {
            location.error(mistake);
        } else if self.checker.is_secret(name) {
            match secrets {
                Secrets::Refused(reason) => location.error(format!("`{name}` is a secret, and {reason}")),
                Secrets::Declared(names) if !names.iter().any(|declared| declared == name) => {
                    location.error(format!("`{name}` is a secret; add it to the module's `secrets` in the manifest"));
                }
                _ => {}
            }
        } else if !is_known {
            let booted = name.strip_suffix(".address").is_some_and(|it| self.checker.declares("machines", it));
            let remedy = match name {
                _ if booted || name == "booted_os" => "it is set by a BootOS, which must come first".to_owned(),
                _ if name.strip_prefix("image.").is_some_and(|it| self.checker.declares("images", it)) => {
                    "Federate sets it, which must come first".to_owned()
                }
                _ if template::APP_NAMES.contains(&name) => "only an app's own strings can name its folders".to_owned(),
                _ => self.checker.suggest(name, || {
                    let vars = self.vars.known.iter().map(String::as_str);
                    self.checker.declared("values").into_iter().chain(vars).chain(own.iter().copied()).collect()
                }),
            };
            if self.vars.open {
                location
                    .warn(format!("`{name}` is not among the `values`, so an earlier module must set it; {remedy}"));
            } else {
                location.error(format!("`{name}` is not among the `values`, and no earlier step sets it; {remedy}"));
            }
        }
    }
}

/// The first `${{ name }}` whose name is `wanted`. One that cannot be read has no name.
fn use_of(source: &str, wanted: impl Fn(Option<&str>) -> bool) -> Option<Range<usize>> {
    let mut uses = template::placeholders(source);
    uses.find(|(_, inside)| wanted(Reference::parse(inside).ok().map(|it| it.name))).map(|(span, _)| span)
}
