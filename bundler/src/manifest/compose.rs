//! The fields that only `Compose(...)` has.

use std::collections::BTreeMap;

use knarr::internal::flow::{Fields, Mistake, Node, Read};

use super::structs::texts;

pub struct Compose {
    /// These three start at the manifest's folder.
    pub files: Vec<String>,
    pub env_file: Option<String>,
    pub program: Option<String>,
    pub profiles: Vec<String>,
    /// These two start at the project's folder.
    pub data: Vec<String>,
    pub carry: Vec<String>,
    /// The variables and the files of secrets that are carried as they are.
    pub public: Vec<String>,
    pub services: BTreeMap<String, Service>,
    pub timeout_secs: Option<u32>,
}

#[derive(Default)]
pub struct Service {
    pub env: BTreeMap<String, String>,
    pub writes: Option<Vec<String>>,
}

impl Compose {
    pub(super) fn read(fields: &mut Fields) -> Self {
        Self {
            files: fields.or_default("files"),
            env_file: fields.optional("env_file"),
            program: fields.optional("program"),
            profiles: fields.or_default("profiles"),
            data: fields.or_default("data"),
            carry: fields.or_default("carry"),
            public: fields.or_default("public"),
            services: fields.or_default("services"),
            timeout_secs: fields.optional("timeout_secs"),
        }
    }
}

impl Read for Service {
    fn read(node: &Node, mistakes: &mut Vec<Mistake>) -> Option<Self> {
        let read =
            |fields: &mut Fields| Self { env: texts(fields.or_default("env")), writes: fields.optional("writes") };
        Fields::read("a service", node, mistakes, read)
    }
}
