//! The cloud-config of a `Seed` step.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Result, bail, ensure};

use super::yaml::{Body, Node};
use super::{jinja, template};
use crate::text;

const WHAT: &str = "the cloud-config";

/// Keys that make cloud-init ask a package mirror or a service on the internet.
const NETWORK_KEYS: [&str; 7] = [
    "package_update",
    "package_upgrade",
    "apt_update",
    "apt_upgrade",
    "ssh_import_id",
    "ubuntu_advantage",
    "ubuntu_pro",
];

/// The MIME subtype under which cloud-init reads the config.
pub fn mime_subtype(config: &str) -> &'static str {
    if jinja::body(config).is_some() { "jinja2" } else { "cloud-config" }
}

/// Substitutes in the parsed scalars, each of which then is a string. All else keeps its meaning to cloud-init.
pub fn expand(config: &str, lookup: &mut dyn FnMut(&str) -> Result<String>) -> Result<String> {
    let config = text::clean(config);
    if jinja::body(&config).is_some() {
        return jinja::expand(&config, WHAT, lookup);
    }
    if !config.contains("${{") {
        return Ok(config);
    }
    let mut change = |text: &str| text.contains("${{").then(|| template::expand(text, &mut *lookup)).transpose();
    let body = Node::parse(&config, WHAT)?.write(0, &mut change)?;
    let header = config.trim_start().lines().next().filter(|line| line.starts_with('#')).unwrap_or_default();
    Ok(format!("{header}\n{}\n", body.trim_start()))
}

/// Checks that cloud-init will take the text for a cloud-config, and lose nothing of it.
pub fn check(config: &str) -> Result<()> {
    let config = text::clean(config);
    let skeleton = jinja::body(&config).map(|body| jinja::skeleton(body, true));
    let header = skeleton.as_ref().unwrap_or(&config).split_whitespace().next().unwrap_or_default();
    ensure!(
        header.eq_ignore_ascii_case("#cloud-config"),
        "a cloud-config's first line is `#cloud-config`, after `## template: jinja` if it has that; a script goes into \
         its `runcmd`"
    );
    if skeleton.is_some() {
        // Only the machine knows what the template renders to.
        return Ok(());
    }
    match Node::parse(&config, WHAT)?.body() {
        Body::Empty => Ok(()),
        Body::Map(entries) => {
            let mut seen = BTreeSet::new();
            match entries.iter().filter_map(|(key, _)| key.text()).find(|key| !seen.insert(*key) && *key != "<<") {
                Some(key) => bail!("the cloud-config has `{key}` twice, and cloud-init drops the first; merge them"),
                None => Ok(()),
            }
        }
        _ => bail!("a cloud-config is a map, with lines such as `hostname: web`"),
    }
}

/// The names in the `packages:` list, without their versions.
pub fn packages(config: &str) -> Result<Vec<String>> {
    let root = parse(config, false)?;
    let mut names = Vec::new();
    for item in get(&root, "packages").map(items).unwrap_or_default() {
        // An item is a name, a name and a version, or such items under a package manager's name.
        let listed = match item.body() {
            Body::Map(managers) => managers.iter().flat_map(|(_, list)| items(list)).collect(),
            _ => vec![item],
        };
        let texts = listed.into_iter().filter_map(|package| items(package).into_iter().next()?.text());
        let texts = texts.filter(|text| !jinja::is_unknown(text));
        names.extend(texts.map(|text| text.split_once('=').map_or(text, |(name, _)| name).to_owned()));
    }
    Ok(names)
}

/// The keys that are switched on and would wait for a network.
pub fn wants_network(config: &str) -> Result<Vec<String>> {
    let root = parse(config, true)?;
    let on = |node: &Node| match node.body() {
        Body::Scalar { text, .. } => !["false", "no", "off", "0", "null", "~", ""].contains(&&*text.to_lowercase()),
        _ => !items(node).is_empty(),
    };
    Ok(NETWORK_KEYS.into_iter().filter(|key| get(&root, key).is_some_and(on)).map(str::to_owned).collect())
}

/// Of a Jinja template, this gives what can be told without rendering it, with or without its `conditional` text.
fn parse(config: &str, conditional: bool) -> Result<Rc<Node>> {
    let config = text::clean(config);
    match jinja::body(&config) {
        Some(body) => Ok(Node::parse(&jinja::skeleton(body, conditional), WHAT).unwrap_or_default()),
        None => Node::parse(&config, WHAT),
    }
}

fn get<'a>(map: &'a Node, name: &str) -> Option<&'a Node> {
    let Body::Map(entries) = map.body() else { return None };
    entries.iter().rfind(|(key, _)| key.text() == Some(name)).map(|(_, value)| &**value)
}

/// The items of a list, or a lone value as the only one.
fn items(node: &Node) -> Vec<&Node> {
    match node.body() {
        Body::List(items) => items.iter().map(|item| &**item).collect(),
        Body::Empty => Vec::new(),
        Body::Scalar { text, plain: true } if text == "~" || text == "null" => Vec::new(),
        _ => vec![node],
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_filter_applies_within_its_scalar() {
        let config = "#cloud-config\nruncmd: [echo ${{ a | shell }}]";
        let expanded = super::expand(config, &mut |_| Ok("x; y".to_owned())).unwrap();
        assert!(expanded.ends_with("- \"echo 'x; y'\"\n"), "{expanded}");
    }
}
