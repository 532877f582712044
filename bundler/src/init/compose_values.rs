//! The values that `init` proposes for a Compose project.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use knarr::internal::docker::{entries, text};
use serde_json::Value;

use crate::compose::{
    Project, Variable, Withheld, binds, is_external, is_placeholder, is_secret, published_ports, url_password,
};

#[derive(Default)]
pub struct Proposal {
    /// Each as RON.
    pub values: BTreeMap<String, String>,
    /// What each service's environment gets from them.
    pub env: BTreeMap<String, BTreeMap<String, String>>,
    /// The files of the project's secrets, each with its value.
    pub templates: BTreeMap<String, String>,
    /// The value that stands for each password of the vendor's.
    replaced: BTreeMap<String, String>,
}

/// A service, and a variable of its environment.
type Place<'a> = (&'a String, &'a String);

/// Where the services' environments hold a text that is `wanted`.
fn places<'a>(model: &'a Value, wanted: impl Fn(&str, &str) -> bool) -> Vec<Place<'a>> {
    let all =
        entries(&model["services"]).flat_map(|(name, it)| entries(&it["environment"]).map(move |entry| (name, entry)));
    all.filter(|(_, (key, value))| wanted(key, text(value))).map(|(service, (key, _))| (service, key)).collect()
}

/// A secret that the project's services share, or that only asks to be replaced, can be any text.
fn secret(name: &str, had: &str, is_shared: bool) -> String {
    let length = if name.to_uppercase().contains("SECRET_KEY") { 64 } else { had.len().min(128) };
    match is_external(name) || url_password(had).is_some() || !(is_shared || is_placeholder(had) || length == 64) {
        true => "Secret()".to_owned(),
        false if length > 32 => format!("Secret(generate: true, length: {length})"),
        false => "Secret(generate: true)".to_owned(),
    }
}

fn asks_for_replacement(value: &str) -> bool {
    let letters = value.to_lowercase().replace(['-', '_', ' '], "");
    ["replaceme", "changeme", "changethis", "changeit"].iter().any(|word| letters.contains(word))
}

impl Proposal {
    /// Also gives the model that it goes by.
    pub fn make(project: &Project) -> Result<(Self, Value)> {
        let (mut this, mut answers) = (Self::default(), BTreeMap::new());
        for (name, variable) in &project.variables {
            let setting = project.settings.get(name).map(String::as_str);
            let is_set = project.sets(name) && setting != Some("");
            if !is_set && (variable.is_required || is_open_secret(name, variable, setting)) {
                // A number is valid wherever a variable can stand.
                answers.insert(name.clone(), (49_152 + answers.len()).to_string());
            }
        }
        let model = project.model(&answers)?;
        this.add_variables(project, &model, &answers);
        this.add_withheld(project, &model);
        this.add_literals(project, &model, &answers);
        let files = entries(&model["services"]).flat_map(|(_, service)| binds(&model, service));
        for bind in files.filter(|bind| bind.is_secret && !bind.is_of_host()) {
            let stem = Path::new(&bind.source).file_stem().unwrap_or_default().to_string_lossy();
            let wish = stem.trim_start_matches('.').replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            if !this.templates.contains_key(&bind.source) {
                let is_key = [".pem", ".key", ".crt"].iter().any(|end| bind.source.ends_with(end));
                let name = this.add(
                    project,
                    &[&wish],
                    if is_key { "File(secret: true)".into() } else { secret(&wish, "", true) },
                );
                this.templates.insert(bind.source, name);
            }
        }
        Ok((this, model))
    }

    /// Adds a value that answers no variable, under the first of these names that is free.
    fn add(&mut self, project: &Project, wishes: &[&str], value: String) -> String {
        let numbered = (2..).map(|count| format!("{}_{count}", wishes[0]));
        let mut names = wishes.iter().map(|&wish| wish.to_owned()).chain(numbered);
        let name = names
            .find(|name| !self.values.contains_key(name) && !project.variables.contains_key(name))
            .unwrap_or_default();
        self.values.insert(name.clone(), value);
        name
    }

    fn give(&mut self, places: &[Place], text: &str) {
        for (service, variable) in places {
            self.env.entry((*service).clone()).or_default().insert((*variable).clone(), text.to_owned());
        }
    }

    /// The variables that a site must or will want to set: the required ones, ports, and its own names.
    fn add_variables(&mut self, project: &Project, model: &Value, answers: &BTreeMap<String, String>) {
        let (whole, services) = (model.to_string(), || entries(&model["services"]).map(|(_, service)| service));
        let ports = Vec::from_iter(services().flat_map(published_ports).flatten());
        let is_port = |number: &str| ports.iter().any(|port| port.split('/').next() == Some(number));
        for (name, variable) in project.variables.iter().filter(|(name, _)| !name.starts_with("COMPOSE_")) {
            let setting = project.settings.get(name).filter(|it| !it.is_empty()).or(variable.default.as_ref());
            let known = answers.get(name).or(setting).map_or("", String::as_str);
            let is_fixed = !known.is_empty() && services().any(|service| text(&service["image"]).contains(known));
            let is_withheld = project.withheld.iter().any(|it| it.file.is_none() && it.name == *name);
            let moves_port = || {
                let mut moved = answers.clone();
                moved.insert(name.clone(), "49151".to_owned());
                let moved = project.model(&moved).unwrap_or_default();
                entries(&moved["services"])
                    .flat_map(|(_, it)| published_ports(it))
                    .flatten()
                    .any(|it| it.starts_with("49151"))
            };
            let value = match answers.contains_key(name) {
                _ if is_withheld => continue,
                true if variable.is_secret || is_secret(name, "") => {
                    let is_used = whole.contains(known) || whole.contains(&format!(r#""environment":"{name}""#));
                    match secret(name, variable.default.as_deref().unwrap_or_default(), false) {
                        _ if !is_used && !variable.is_required => continue,
                        asked if asked == "Secret()" && !whole.contains(known) => r#"Secret(default: "")"#.to_owned(),
                        value => value,
                    }
                }
                true if is_fixed => continue,
                true => if is_port(known) { "Port()" } else { "Text()" }.to_owned(),
                false if is_port(known) && moves_port() => format!("Port(default: {known})"),
                false if is_fixed || known.is_empty() || !whole.contains(known) => continue,
                false if asks_for_replacement(known) => "Text()".to_owned(),
                false if variable.is_required || known.contains("example.") => format!("Text(default: {known:?})"),
                false => continue,
            };
            self.values.insert(name.clone(), value);
        }
    }

    /// The secrets in the project's env files. Those with the same text in services' files become one value.
    fn add_withheld(&mut self, project: &Project, model: &Value) {
        let places_of = |secret: &Withheld| places(model, |_, value| value.contains(&secret.marker()));
        let services_of = |places: &[Place]| BTreeSet::from_iter(places.iter().map(|(service, _)| (*service).clone()));
        let is_used =
            |it: &&Withheld| it.reaches(model) || (it.file.is_none() && project.variables[&it.name].is_required);
        let (urls, passwords): (Vec<_>, Vec<_>) =
            project.withheld.iter().filter(is_used).partition(|it| url_password(&it.value).is_some());
        let is_in_url = |password: &str| urls.iter().any(|url| url_password(&url.value) == Some(password));
        for own in passwords.iter().filter(|it| it.file.is_none()) {
            let (at, equal) = (places_of(own), passwords.iter().filter(|other| other.value == own.value));
            let is_alone = |secret: &Withheld| services_of(&places_of(secret)).len() == 1;
            // A server and its client that each have a variable of their own must still agree.
            let first = equal.clone().find(|other| other.file.is_none() && is_alone(other)).filter(|_| is_alone(own));
            match first.filter(|first| services_of(&places_of(first)) != services_of(&at) && at.len() == 1) {
                Some(first) => self.give(&at, &format!("${{{{ {} }}}}", first.name)),
                None => {
                    let is_shared = services_of(&Vec::from_iter(equal.flat_map(|it| places_of(it)))).len() > 1
                        || is_in_url(&own.value);
                    self.values.insert(own.name.clone(), secret(&own.name, &own.value, is_shared));
                    self.replaced.entry(own.value.clone()).or_insert_with(|| own.name.clone());
                }
            }
        }
        for one in passwords.iter().filter(|it| it.file.is_some()) {
            let equal = || passwords.iter().filter(|other| other.value == one.value);
            if !self.replaced.contains_key(&one.value) {
                let is_unique =
                    |name: &&str| passwords.iter().all(|other| other.name != *name || other.value == one.value);
                let names = equal().map(|it| it.name.as_str());
                let wishes = Vec::from_iter(names.clone().filter(is_unique).chain(names));
                let is_shared = services_of(&Vec::from_iter(equal().flat_map(|it| places_of(it)))).len() > 1
                    || is_in_url(&one.value);
                let name = self.add(project, &wishes, secret(wishes[0], &one.value, is_shared));
                self.replaced.insert(one.value.clone(), name);
            }
            self.give(&places_of(one), &format!("${{{{ {} }}}}", self.replaced[&one.value]));
        }
        for url in urls {
            match (self.with_value(&url.value).filter(|_| !url.value.contains('$')), &url.file) {
                (Some(text), _) => self.give(&places_of(url), &text),
                (None, None) => drop(self.values.insert(url.name.clone(), "Secret()".to_owned())),
                (None, Some(_)) => {
                    let name = self.add(project, &[&url.name], "Secret()".to_owned());
                    self.give(&places_of(url), &format!("${{{{ {name} }}}}"));
                }
            }
        }
    }

    /// A URL with the value that stands for its password, if one does.
    fn with_value(&self, url: &str) -> Option<String> {
        let password = url_password(url)?;
        Some(url.replacen(&format!(":{password}@"), &format!(":${{{{ {} | url }}}}@", self.replaced.get(password)?), 1))
    }

    /// What the Compose files themselves hold. An image may expect just that password, so it stays unless it asks not to.
    fn add_literals(&mut self, project: &Project, model: &Value, answers: &BTreeMap<String, String>) {
        let value_at = |(service, key): Place| text(&model["services"][service]["environment"][key]);
        let is_answered =
            |value: &str| value.contains("withheld-by-knarr") || answers.values().any(|it| value.contains(it));
        let is_open = |key: &str, value: &str| {
            !value.is_empty() && !is_answered(value) && (is_secret(key, value) || asks_for_replacement(value))
        };
        let open = places(model, is_open);
        for &(service, key) in open.iter().filter(|place| url_password(value_at(**place)).is_none()) {
            let value = value_at((service, key));
            if !is_secret(key, value) {
                // One of the project's variables is a value already.
                if !project.settings.values().any(|setting| asks_for_replacement(setting) && value.contains(setting)) {
                    self.values.entry(key.clone()).or_insert_with(|| "Text()".to_owned());
                    self.give(&[(service, key)], &format!("${{{{ {key} }}}}"));
                }
                continue;
            }
            let is_its_default =
                |(name, it): &(&String, &Variable)| it.default.as_deref() == Some(value) && !project.sets(name);
            if let Some((name, _)) = project.variables.iter().find(is_its_default) {
                self.values.insert(name.clone(), format!("Secret(default: {value:?})"));
                continue;
            }
            if !self.replaced.contains_key(value) {
                let uses = open.iter().filter(|place| value_at(**place).contains(value)).count();
                let is_free = asks_for_replacement(value) && model.to_string().matches(value).count() == uses;
                let kind = if is_free { secret(key, value, true) } else { format!("Secret(default: {value:?})") };
                let name = self.add(project, &[key], kind);
                self.replaced.insert(value.to_owned(), name);
            }
            self.give(&[(service, key)], &format!("${{{{ {} }}}}", self.replaced[value]));
        }
        for &place in &open {
            self.with_value(value_at(place)).inspect(|text| self.give(&[place], text));
        }
    }
}

/// Whether a variable that nothing sets is a password which would be empty, or a default that anyone knows.
fn is_open_secret(name: &str, variable: &Variable, setting: Option<&str>) -> bool {
    let default = variable.default.as_deref().unwrap_or_default();
    let is_password =
        (variable.is_secret || is_secret(name, "")) && is_secret("PASSWORD", default) && !is_external(name);
    is_password && if default.is_empty() { variable.is_needed && setting.is_none() } else { is_placeholder(default) }
}
