//! `knarr.ron` as it is written. Reading it opens no other file; [`crate::check`] does that.

mod app;
mod machine;
mod module;

use std::collections::BTreeMap;

use knarr::internal::flow::{Fields, Mistake, Node, Plain, Read, choose, expect};
use knarr::internal::product::{Requirements, ValueSpec};

pub use app::{App, Container, File};
pub use machine::{Image, Kvm, Machine, Terraform};
pub use module::Module;

/// What could be read of a manifest. Paths are as written.
#[derive(Default)]
pub struct Manifest {
    pub name: Option<String>,
    pub version: Option<String>,
    pub flow: Option<String>,
    pub machines: BTreeMap<String, Machine>,
    pub apps: BTreeMap<String, App>,
    pub images: BTreeMap<String, String>,
    pub modules: BTreeMap<String, Module>,
    pub values: BTreeMap<String, Value>,
    pub requires: Requirements,
    pub keys: Keys,
    /// The engineer's own bills of materials, and the release notes.
    pub sboms: Vec<String>,
    pub notes: Option<String>,
}

/// A question for the site.
pub struct Value(pub ValueSpec);

/// Changes to the site's trusted keys.
#[derive(Default)]
pub struct Keys {
    /// Paths of public keys.
    pub introduce: Vec<String>,
    /// Paths of public keys, or fingerprints.
    pub retire: Vec<String>,
}

impl Read for Manifest {
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        named("Installer", node, mistakes)?;
        Fields::read("Installer", node, mistakes, |fields| Self {
            name: fields.required("name"),
            version: fields.required("version"),
            flow: fields.required("flow"),
            machines: fields.or_default("machines"),
            apps: fields.or_default("apps"),
            images: fields.or_default("images"),
            modules: fields.or_default("modules"),
            values: fields.or_default("values"),
            requires: fields.nested("requires", requirements).unwrap_or_default(),
            keys: fields.nested("keys", keys).unwrap_or_default(),
            sboms: fields.or_default("sboms"),
            notes: fields.optional("notes"),
        })
    }
}

/// RON lets a struct's name be left out, but it must not be another one.
fn named(name: &str, node: &Node, mistakes: &mut Vec<Mistake>) -> Option<()> {
    let fits = node.name.as_ref().is_none_or(|found| found == name);
    expect(fits.then_some(()), &format!("{name}(...)"), node, mistakes)
}

fn requirements(fields: &mut Fields) -> Requirements {
    Requirements {
        os: fields.or_default("os"),
        memory_mib: fields.or_default("memory_mib"),
        disk_mib: fields.or_default("disk_mib"),
        commands: fields.or_default("commands"),
    }
}

fn keys(fields: &mut Fields) -> Keys {
    Keys { introduce: fields.or_default("introduce"), retire: fields.or_default("retire") }
}

/// Takes the fields of one kind of struct.
type Ask<T> = fn(&mut Fields) -> T;

/// Reads one of several kinds of struct, each with its own function.
fn one_of<T>(kinds: &[(&str, Ask<T>)], what: &str, node: &Node, mistakes: &mut Vec<Mistake>) -> Option<T> {
    let ask = choose(kinds, &format!("kind of {what}"), node, mistakes)?;
    Fields::read(node.name.as_deref().unwrap_or(what), node, mistakes, ask)
}

impl Read for Value {
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        fn any(fields: &mut Fields) -> ValueSpec {
            let default = fields.optional("default").map(|Plain(text)| text);
            ValueSpec { help: fields.or_default("help"), default, ..ValueSpec::default() }
        }
        let secret = |f: &mut Fields| ValueSpec { secret: true, generate: f.or_default("generate"), ..any(f) };
        let file = |f: &mut Fields| ValueSpec { file: true, secret: f.or_default("secret"), ..any(f) };
        one_of(&[("Text", any), ("Secret", secret), ("File", file)], "value", node, mistakes).map(Self)
    }
}
