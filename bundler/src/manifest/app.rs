//! `App(...)`, and the fields that `Compose(...)` has too.

use std::collections::BTreeMap;

use knarr::internal::flow::{Body, Fields, Mistake, Node, Plain, Read, choose, expect};
use knarr::internal::net::Port;
use knarr::product::{ComponentSpec, Health, Probe, Reload};

use super::cluster::Cluster;
use super::compose::Compose;
use super::structs::{one_of, texts};

const HEALTH_TIMEOUT_SECS: u32 = 60;

#[derive(Default)]
pub struct App {
    /// Without its name and its files.
    pub spec: ComponentSpec,
    pub bundle: Option<String>,
    pub strip: u32,
    pub container: Option<Container>,
    pub packages: Option<String>,
    pub files: BTreeMap<String, File>,
    pub compose: Option<Compose>,
    pub cluster: Option<Cluster>,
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
        match node.name.as_deref() {
            None | Some("App") => Fields::read("App", node, mistakes, program),
            _ => one_of(
                &[("App", program), ("Compose", project), ("Helm", chart), ("Manifests", manifests)],
                "app",
                node,
                mistakes,
            ),
        }
    }
}

fn program(fields: &mut Fields) -> App {
    App {
        bundle: fields.optional("bundle"),
        strip: fields.or_default("strip"),
        spec: component(fields),
        container: fields.optional("container"),
        packages: fields.optional("packages"),
        files: fields.or_default("files"),
        ..App::default()
    }
}

fn project(fields: &mut Fields) -> App {
    let mut spec = ComponentSpec::default();
    spec.user = Some("root".to_owned());
    common(fields, &mut spec);
    let (packages, files) = (fields.optional("packages"), fields.or_default("templates"));
    App { spec, packages, files, compose: Some(Compose::read(fields)), ..App::default() }
}

fn chart(fields: &mut Fields) -> App {
    App { cluster: Some(Cluster::helm(fields)), ..App::default() }
}

fn manifests(fields: &mut Fields) -> App {
    App { cluster: Some(Cluster::manifests(fields)), ..App::default() }
}

/// The fields of both.
fn common(fields: &mut Fields, spec: &mut ComponentSpec) {
    spec.env = texts(fields.or_default("env"));
    spec.health = fields.with("health", health);
    spec.after = fields.or_default("after");
    spec.owns = fields.or_default("owns");
    spec.transient = fields.or_default("transient");
    spec.writes = fields.optional("writes");
    spec.reaches = fields.or_default("reaches");
    fields.nested("hooks", |fields| {
        spec.hooks.unpack = words(fields.or_default("unpack"));
        spec.hooks.check = words(fields.or_default("check"));
        spec.hooks.init = words(fields.or_default("init"));
        spec.hooks.migrate = words(fields.or_default("migrate"));
        spec.hooks.configure = words(fields.or_default("configure"));
        fields.update("timeout_secs", &mut spec.hooks.timeout_secs);
    });
}

fn component(fields: &mut Fields) -> ComponentSpec {
    let mut spec = ComponentSpec::default();
    spec.image = fields.optional("image");
    spec.exec =
        if spec.image.is_some() { fields.optional("exec") } else { fields.required("exec") }.unwrap_or_default();
    spec.args = words(fields.or_default("args"));
    spec.user = fields.optional("user");
    for port in fields.or_default::<Vec<WrittenPort>>("ports") {
        match port {
            WrittenPort::Tcp(number) => spec.ports.push(number),
            WrittenPort::Template(text) => spec.port_templates.push(text),
        }
    }
    common(fields, &mut spec);
    spec.relax = fields.or_default("relax");
    spec.reload = fields.nested("reload", reload);
    fields.nested("limits", |fields| {
        spec.limits.open_files = fields.optional("open_files");
        spec.limits.memory_mib = fields.optional("memory_mib");
    });
    fields.nested("stop", |fields| {
        fields.update("signal", &mut spec.stop.signal);
        fields.update("timeout_secs", &mut spec.stop.timeout_secs);
    });
    spec
}

/// The checks refuse one that has both fields, or neither.
fn reload(fields: &mut Fields) -> Reload {
    let (signal, argv) = (fields.optional("signal"), words(fields.or_default("argv")));
    signal.map_or(Reload::Command(argv), Reload::Signal)
}

fn words(list: Vec<Plain>) -> Vec<String> {
    list.into_iter().map(|word| word.0).collect()
}

fn health(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Health> {
    fn timed(probe: Option<Probe>, fields: &mut Fields) -> Option<Health> {
        let timeout_secs = fields.optional("timeout_secs").unwrap_or(HEALTH_TIMEOUT_SECS);
        Some(Health::new(probe?, timeout_secs))
    }
    fn aimed(probe: impl FnOnce(u16) -> Probe, fields: &mut Fields) -> Option<Health> {
        let (port, host) = (fields.required("port"), fields.optional("host"));
        let (number, template) = match port {
            Some(WrittenPort::Template(text)) => (Some(0), Some(text)),
            Some(WrittenPort::Tcp(number)) => (Some(number), None),
            None => (None, None),
        };
        let mut health = timed(number.map(probe), fields)?;
        (health.port_template, health.host) = (template, host);
        Some(health)
    }
    fn http(fields: &mut Fields) -> Option<Health> {
        let (path, tls) = (fields.optional("path").unwrap_or_else(|| "/".to_owned()), fields.or_default("tls"));
        let probe = if tls { Probe::https } else { Probe::http };
        aimed(|port| probe(port, path), fields)
    }
    let tcp = |f: &mut Fields| aimed(|port| Probe::Tcp { port }, f);
    let exec = |f: &mut Fields| timed(f.required("argv").map(|argv| Probe::Exec { argv: words(argv) }), f);
    one_of(&[("Http", http), ("Tcp", tcp), ("Exec", exec)], "health check", node, mistakes)?
}

/// A number, or a string. A string that is no more than a TCP port counts as its number, which release 1 can read.
enum WrittenPort {
    Tcp(u16),
    Template(String),
}

impl Read for WrittenPort {
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        if !matches!(&node.body, Body::Scalar(value) if value.is_string()) {
            return u16::read(node, mistakes).map(Self::Tcp);
        }
        let text = String::read(node, mistakes)?;
        let tcp = text.parse::<Port>().ok().filter(|port| port.protocol.is_tcp());
        Some(tcp.map_or(Self::Template(text), |port| Self::Tcp(port.number)))
    }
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
