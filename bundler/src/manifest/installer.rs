//! `Installer(...)`: the top-level fields.

use std::collections::BTreeMap;

use knarr::internal::flow::{Fields, Mistake, Node, Read};
use knarr::internal::product::Requirements;

use super::app::App;
use super::image::ImageSource;
use super::machine::Machine;
use super::module::Module;
use super::structs::named;
use super::value::Value;

/// What could be read of a manifest. Paths are as written.
#[derive(Default)]
pub struct Manifest {
    pub name: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    pub upgrades_from: Option<String>,
    pub flow: Option<String>,
    pub machines: BTreeMap<String, Machine>,
    pub apps: BTreeMap<String, App>,
    pub images: BTreeMap<String, ImageSource>,
    pub modules: BTreeMap<String, Module>,
    pub values: BTreeMap<String, Value>,
    pub requires: Requirements,
    /// A copy of the host's list of packages.
    pub installed: Option<String>,
    pub keys: Keys,
    /// The engineer's own bills of materials, and the release notes.
    pub sboms: Vec<String>,
    pub notes: Option<String>,
}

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
            description: fields.optional("description"),
            upgrades_from: fields.optional("upgrades_from"),
            flow: fields.required("flow"),
            machines: fields.or_default("machines"),
            apps: fields.or_default("apps"),
            images: fields.or_default("images"),
            modules: fields.or_default("modules"),
            values: fields.or_default("values"),
            requires: fields.nested("requires", requirements).unwrap_or_default(),
            installed: fields.optional("installed"),
            keys: fields.nested("keys", keys).unwrap_or_default(),
            sboms: fields.or_default("sboms"),
            notes: fields.optional("notes"),
        })
    }
}

fn requirements(fields: &mut Fields) -> Requirements {
    Requirements {
        os: fields.or_default("os"),
        memory_mib: fields.or_default("memory_mib"),
        disk_mib: fields.or_default("disk_mib"),
        commands: fields.or_default("commands"),
        sysctls: fields.or_default("sysctls"),
    }
}

fn keys(fields: &mut Fields) -> Keys {
    Keys { introduce: fields.or_default("introduce"), retire: fields.or_default("retire") }
}
