//! `App(...)`.

use std::collections::BTreeMap;

use knarr::internal::flow::{Fields, Mistake, Node, Plain, Read, choose, expect};
use knarr::product::{ComponentSpec, Health, Probe};

use super::structs::{named, one_of};

const HEALTH_TIMEOUT_SECS: u32 = 60;

pub struct App {
    /// Without its name and its files.
    pub spec: ComponentSpec,
    pub bundle: Option<String>,
    pub strip: u32,
    pub container: Option<Container>,
    pub packages: Option<String>,
    pub files: BTreeMap<String, File>,
}

/// What the image that is made of an app's bundle starts from.
pub enum Container {
    Scratch,
    /// The name of one of the manifest's images.
    Base(String),
}

/// Where a configuration file comes from.
pub enum File {
    /// A path.
    Template(String),
    /// A value's name.
    Value(String),
}

impl Read for App {
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        named("App", node, mistakes)?;
        Fields::read("App", node, mistakes, |fields| Self {
            bundle: fields.optional("bundle"),
            strip: fields.or_default("strip"),
            spec: component(fields),
            container: fields.optional("container"),
            packages: fields.optional("packages"),
            files: fields.or_default("files"),
        })
    }
}

fn component(fields: &mut Fields) -> ComponentSpec {
    let mut spec = ComponentSpec::default();
    spec.image = fields.optional("image");
    spec.exec =
        if spec.image.is_some() { fields.optional("exec") } else { fields.required("exec") }.unwrap_or_default();
    spec.args = words(fields.or_default("args"));
    let env: BTreeMap<String, Plain> = fields.or_default("env");
    spec.env = env.into_iter().map(|(name, value)| (name, value.0)).collect();
    spec.user = fields.optional("user");
    spec.ports = fields.or_default("ports");
    spec.health = fields.with("health", health);
    spec.after = fields.or_default("after");
    spec.relax = fields.or_default("relax");
    spec.owns = fields.or_default("owns");
    fields.nested("hooks", |fields| {
        spec.hooks.init = words(fields.or_default("init"));
        spec.hooks.migrate = words(fields.or_default("migrate"));
        fields.update("timeout_secs", &mut spec.hooks.timeout_secs);
    });
    fields.nested("stop", |fields| {
        fields.update("signal", &mut spec.stop.signal);
        fields.update("timeout_secs", &mut spec.stop.timeout_secs);
    });
    spec
}

fn words(list: Vec<Plain>) -> Vec<String> {
    list.into_iter().map(|word| word.0).collect()
}

fn health(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Health> {
    fn timed(probe: Option<Probe>, fields: &mut Fields) -> Option<Health> {
        let timeout_secs = fields.optional("timeout_secs").unwrap_or(HEALTH_TIMEOUT_SECS);
        Some(Health::new(probe?, timeout_secs))
    }
    fn http(fields: &mut Fields) -> Option<Health> {
        let (path, tls) = (fields.optional("path").unwrap_or_else(|| "/".to_owned()), fields.or_default("tls"));
        let probe = if tls { Probe::https } else { Probe::http };
        timed(fields.required("port").map(|port| probe(port, path)), fields)
    }
    let tcp = |f: &mut Fields| timed(f.required("port").map(|port| Probe::Tcp { port }), f);
    let exec = |f: &mut Fields| timed(f.required("argv").map(|argv| Probe::Exec { argv: words(argv) }), f);
    one_of(&[("Http", http), ("Tcp", tcp), ("Exec", exec)], "health check", node, mistakes)?
}

impl Read for Container {
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        match (node.name.as_deref(), node.items()) {
            (Some("Scratch"), []) => Some(Self::Scratch),
            (Some("Base"), [name]) => String::read(name, mistakes).map(Self::Base),
            _ => expect(None, "Scratch or Base(\"image\")", node, mistakes),
        }
    }
}

impl Read for File {
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        let only = <&[Node; 1]>::try_from(node.items()).ok();
        let [text] = expect(only, "Template(\"path\") or Value(\"name\")", node, mistakes)?;
        let kinds = [("Template", Self::Template as fn(String) -> Self), ("Value", Self::Value)];
        Some(choose(&kinds, "kind of file", node, mistakes)?(String::read(text, mistakes)?))
    }
}
