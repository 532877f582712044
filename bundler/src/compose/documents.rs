//! What the model of a project does not show: which variables its files use, and which other files they name.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use knarr::internal::product::yaml::{Body, Node};
use regex_lite::Regex;

use super::secrets::is_secret;

/// How a project uses a variable.
#[derive(Clone, Default)]
pub struct Variable {
    /// Compose fails without it.
    pub is_required: bool,
    /// Somewhere nothing stands in for it.
    pub is_needed: bool,
    pub default: Option<String>,
    /// It is the whole of a secret in a service's environment, or of one of the project's `secrets`.
    pub is_secret: bool,
}

#[derive(Default)]
pub struct Scan {
    pub variables: BTreeMap<String, Variable>,
    /// The names that a service takes from the project's variables, if they are set.
    pub passed: BTreeSet<String>,
    /// As they are written, and so perhaps with variables.
    pub compose_files: Vec<String>,
    pub env_files: Vec<String>,
}

/// Each `$NAME` and `${NAME...}`, with what follows the name within the braces.
pub(super) fn variables_in(text: &str) -> impl Iterator<Item = (&str, &str)> {
    static USE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\$|\$\{?([A-Za-z_]\w*)").expect("it is valid"));
    USE.captures_iter(text).filter_map(|found| {
        let name = found.get(1)?;
        let has_braces = text[..name.start()].ends_with('{');
        Some((name.as_str(), if has_braces { text[name.end()..].split('}').next()? } else { "" }))
    })
}

impl Scan {
    /// Adds a Compose file. What is no YAML is left for Compose to report.
    pub fn add_document(&mut self, text: &str) {
        for document in text.split("\n---\n").filter_map(|document| Node::parse(document, "").ok()) {
            self.visit(&document, "");
        }
    }

    /// Adds a text that Compose interpolates, and that is the value of `key`.
    pub fn add_text(&mut self, key: &str, text: &str) {
        for (index, (name, rest)) in variables_in(text).enumerate() {
            let (variable, operator) =
                (self.variables.entry(name.to_owned()).or_default(), rest.trim_start_matches(':'));
            variable.is_required |= operator.starts_with('?');
            variable.is_needed |= !operator.starts_with(['-', '+']) && !text.contains("-$");
            if let Some(default) = operator.strip_prefix('-').filter(|default| !default.contains('$')) {
                variable.default.get_or_insert_with(|| default.to_owned());
            }
            variable.is_secret |= index == 0 && text.starts_with('$') && is_secret(key, "");
        }
    }

    /// An alias is not entered: what it stands for is visited where it is written.
    fn visit(&mut self, node: &Node, key: &str) {
        match key {
            "env_file" | "label_file" => self.env_files.extend(paths(node, "path")),
            "extends" => self.compose_files.extend(field(node, "file").into_iter().flat_map(|file| paths(file, ""))),
            "include" => self.compose_files.extend(paths(node, "path")),
            "secrets" => self.add_secrets(node),
            _ => {}
        }
        match node.body() {
            _ if node.is_alias() => {}
            Body::Map(entries) => {
                entries.iter().for_each(|(key, value)| self.visit(value, key.text().unwrap_or_default()))
            }
            Body::List(items) => items.iter().for_each(|item| self.visit(item, "")),
            Body::Scalar { text, .. } if !["", "~", "null"].contains(&text.as_str()) => {
                let pair = text.split_once('=').filter(|_| key.is_empty());
                let (key, value) = pair.filter(|(name, _)| !name.contains('$')).unwrap_or((key, text));
                self.add_text(key, value);
                self.passed.extend((key.is_empty() || key == "environment").then(|| text.clone()));
            }
            _ => drop(self.passed.insert(key.to_owned())),
        }
    }

    fn add_secrets(&mut self, node: &Node) {
        let Body::Map(secrets) = node.body() else { return };
        for name in secrets.iter().filter_map(|(_, secret)| field(secret, "environment")?.text()) {
            let variable = self.variables.entry(name.to_owned()).or_default();
            (variable.is_secret, variable.is_required, variable.is_needed) = (true, true, true);
        }
    }
}

fn field<'a>(node: &'a Node, name: &str) -> Option<&'a Node> {
    let Body::Map(entries) = node.body() else { return None };
    entries.iter().find(|(key, _)| key.text() == Some(name)).map(|(_, value)| &**value)
}

/// A path, a list of them, or a list of maps that have them under `key`.
fn paths(node: &Node, key: &str) -> Vec<String> {
    match node.body() {
        Body::Scalar { text, .. } => vec![text.clone()],
        Body::List(items) => {
            items.iter().flat_map(|item| field(item, key).map_or_else(|| paths_of(item), |it| paths(it, ""))).collect()
        }
        _ => Vec::new(),
    }
}

fn paths_of(item: &Node) -> Vec<String> {
    Vec::from_iter(item.text().map(str::to_owned))
}
