//! An app, and the node that it is installed from.

use std::collections::BTreeSet;
use std::fmt;

use crate::install::AppPlan;
use crate::layout::Layout;
use crate::state::schema::{Stored, stored_struct, v1};

/// Where Knarr's own code runs on behalf of an app or a module. An app in a cluster is driven from the host.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(untagged)]
pub enum Node {
    #[default]
    Host,
    Machine(String),
}

impl Node {
    pub fn machine(&self) -> Option<&str> {
        match self {
            Self::Host => None,
            Self::Machine(name) => Some(name),
        }
    }

    pub fn is_host(&self) -> bool {
        *self == Self::Host
    }

    /// The layout that apps have here, when they have `host` on the host.
    pub fn layout(&self, host: &Layout) -> Layout {
        if self.is_host() { host.clone() } else { Layout::new("/") }
    }
}

impl fmt::Display for Node {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Host => write!(out, "the host"),
            Self::Machine(name) => write!(out, "machine {name}"),
        }
    }
}

impl Stored for Node {
    type Form = v1::Node;

    fn to_stored(&self) -> v1::Node {
        self.machine().map(str::to_owned)
    }

    fn from_stored(machine: v1::Node) -> Self {
        machine.map_or(Self::Host, Self::Machine)
    }
}

/// An app's node and name, which tell it from any other of its product.
pub type AppId = (Node, String);

/// An app with every name in it resolved, on its node.
#[derive(Clone, Debug, PartialEq)]
pub struct App {
    pub node: Node,
    pub plan: AppPlan,
}

stored_struct!(App => v1::App { node: place, plan });

impl App {
    pub fn name(&self) -> &str {
        self.plan.name()
    }

    pub fn id(&self) -> AppId {
        (self.node.clone(), self.name().to_owned())
    }

    /// This app, for a verb that is to leave these of its services alone.
    pub fn sparing(&self, services: &BTreeSet<String>) -> Self {
        let mut app = self.clone();
        app.plan.compose.iter_mut().for_each(|project| project.spared.clone_from(services));
        app
    }

    /// The names of its services, if it consists of several.
    pub fn services(&self) -> impl Iterator<Item = &String> {
        self.plan.compose.iter().flat_map(|project| project.spec.services.keys())
    }

    pub fn is(&self, node: &Node, name: &str) -> bool {
        self.node == *node && self.name() == name
    }
}
