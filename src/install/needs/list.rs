//! The list of needs.
//!
//! An installer has it in its bill of materials, the only part that release 1 leaves out of the payload digest. Anywhere
//! else it would make two builds of one project two releases.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::printable;

/// The needs of each app that has any.
pub type Needs = BTreeMap<String, Vec<Need>>;

/// One thing that a node must supply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Need {
    pub kind: Kind,
    /// An absolute path, or the name of a program or library that is searched for.
    pub name: String,
    /// One file of the bundle, or a field of the manifest, that asks for it.
    pub by: String,
    pub when: When,
    /// Where a library is looked for besides the usual folders.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub folders: Vec<String>,
    /// The symbol version that a library must have, such as `GLIBC_2.34`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Program,
    Interpreter,
    Loader,
    Library,
    LinkTarget,
}

/// When the app fails without it, from the surest to the least sure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum When {
    Always,
    Init,
    Migrate,
    /// Only if it uses a file that Knarr does not run itself.
    Maybe,
}

impl Need {
    pub fn new(kind: Kind, name: impl Into<String>, by: impl Into<String>, when: When) -> Self {
        Self { kind, name: name.into(), by: by.into(), when, folders: Vec::new(), version: None }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let kind = match self.kind {
            Kind::Program => "program",
            Kind::Interpreter => "interpreter",
            Kind::Loader => "loader",
            Kind::Library => "library",
            Kind::LinkTarget => "link target",
        };
        let version = self.version.as_ref().map(|version| format!(" with {version}")).unwrap_or_default();
        out.write_str(&printable(&format!("the {kind} {}{version} (for {})", self.name, self.by)))
    }
}

/// A line for each need.
pub fn describe(needs: &Needs) -> Vec<String> {
    let line = |app: &str, need: &Need| {
        format!("{app} {} {need}", if need.when == When::Maybe { "may need" } else { "needs" })
    };
    needs.iter().flat_map(|(app, needs)| needs.iter().map(move |need| line(app, need))).collect()
}

/// The list in a bill of materials. It is empty in one of release 1, whatever the apps need.
pub fn from_sbom(sbom: &[u8]) -> Result<Needs> {
    #[derive(Default, Deserialize)]
    struct Sbom {
        metadata: Value,
    }
    let Sbom { metadata } = serde_json::from_slice(sbom).unwrap_or_default();
    let mut properties = metadata["properties"].as_array().into_iter().flatten();
    let list = properties.find(|it| it["name"] == "knarr:needs").and_then(|it| it["value"].as_str());
    serde_json::from_str(list.unwrap_or("{}")).context("the installer's list of needs is malformed")
}
