//! What a flow's steps declare before any of them runs. The strings still hold `${{ name }}`.

use std::collections::BTreeMap;

use crate::product::{ComponentSpec, MachineSpec};
use crate::registry::Address;
use crate::runtime::{AppId, Node};
use crate::service::Backend;
use crate::state::schema::{stored_struct, v1};

#[derive(Clone, Default)]
pub(crate) struct Declarations {
    pub machines: BTreeMap<String, DeclaredMachine>,
    /// The machines whose place the host takes.
    pub stand_ins: BTreeMap<String, StandIn>,
    /// In the flow's order.
    pub apps: Vec<DeclaredApp>,
    /// What `Configure` adds to each app's environment.
    pub env: BTreeMap<String, BTreeMap<String, String>>,
    pub modules: Vec<DeclaredModule>,
    pub federation: Option<Federation>,
    /// For each app that declares `writes`, the place in `apps` of the first app with which it starts.
    groups: BTreeMap<AppId, usize>,
    /// The step that would continue the last group, and that group.
    open_group: Option<(usize, usize)>,
}

#[derive(Clone)]
pub(crate) struct DeclaredMachine {
    pub spec: MachineSpec,
    /// The manifest's, with those of `Configure` laid over them.
    pub settings: BTreeMap<String, String>,
    pub seed: Option<String>,
}

/// What a machine would have had, and the host goes without.
#[derive(Clone, Default)]
pub(crate) struct StandIn {
    pub settings: BTreeMap<String, String>,
    pub seed: Option<String>,
}

#[derive(Clone)]
pub(crate) struct DeclaredApp {
    pub node: Node,
    pub spec: ComponentSpec,
    pub manager: Option<Backend>,
}

stored_struct!(DeclaredMachine => v1::DeclaredMachine { spec, settings, seed });
stored_struct!(DeclaredApp => v1::DeclaredApp { node: place, spec, manager });

/// A step of a bundled module, as the module plans it.
#[derive(Clone, Debug, PartialEq)]
pub struct DeclaredModule {
    pub kind: String,
    pub node: Node,
    pub summary: Option<String>,
    pub grants: Vec<String>,
    /// The digest of its code.
    pub(crate) code: String,
    pub(crate) request: crate::module::Request,
    /// How many apps come before it in the flow.
    pub(crate) earlier_apps: usize,
}

impl std::fmt::Display for DeclaredModule {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { kind, node, summary, grants, .. } = self;
        write!(out, "module {kind} on {node}: {} ({})", summary.as_deref().unwrap_or("apply"), grants.join("; "))
    }
}

/// A `Federate` step.
#[derive(Clone)]
pub(crate) struct Federation {
    pub step: usize,
    /// `None` until the step runs, where an earlier module gives it.
    pub address: Option<Address>,
    /// The apps that come before it, and so do not use the registry.
    pub earlier_apps: usize,
}

impl Declarations {
    pub fn add_app(&mut self, node: &Node, spec: &ComponentSpec, manager: Option<Backend>) {
        if self.app(node, &spec.name).is_none() {
            self.apps.push(DeclaredApp { node: node.clone(), spec: spec.clone(), manager });
        }
    }

    /// Adds the app of a flow's step. Flows rely on their order, so it joins the apps of the steps just before it only
    /// if all of them declare `writes`, and it neither comes `after` one of them nor writes to one. A Compose
    /// project is a group already.
    pub fn add_step(&mut self, step: usize, node: &Node, spec: &ComponentSpec, manager: Option<Backend>) {
        let place = self.apps.len();
        self.add_app(node, spec, manager);
        let Some(writes) = spec
            .writes
            .as_ref()
            .filter(|_| self.apps.len() > place && spec.compose.is_none() && spec.cluster.is_none())
        else {
            return;
        };
        let is_needed = |other: &DeclaredApp| spec.after.iter().chain(writes).any(|name| *name == other.spec.name);
        let open =
            self.open_group.filter(|(next, first)| *next == step && !self.apps[*first..place].iter().any(is_needed));
        let first = open.map_or(place, |(_, first)| first);
        self.groups.insert((node.clone(), spec.name.clone()), first);
        self.open_group = Some((step + 1, first));
    }

    pub fn group_of(&self, app: &DeclaredApp) -> Option<usize> {
        self.groups.get(&(app.node.clone(), app.spec.name.clone())).copied()
    }

    /// The apps that start together with this one, if it is the first of them.
    pub fn followers(&self, app: &DeclaredApp) -> impl Iterator<Item = &DeclaredApp> {
        let first = self.group_of(app).filter(|first| self.apps[*first].spec.name == app.spec.name);
        let later = first.map_or(&[][..], |first| &self.apps[first + 1..]);
        later.iter().take_while(move |other| self.group_of(other) == first)
    }

    pub fn app(&self, node: &Node, name: &str) -> Option<&DeclaredApp> {
        self.apps_on(node).find(|app| app.spec.name == name)
    }

    pub fn apps_on<'a>(&'a self, node: &Node) -> impl Iterator<Item = &'a DeclaredApp> + use<'a> {
        let node = node.clone();
        self.apps.iter().filter(move |app| app.node == node)
    }

    /// The apps that an app is `after`, and those that they are after in turn, in the flow's order.
    pub fn needed_by(&self, node: &Node, app: &str) -> Vec<&str> {
        let (mut wanted, mut needed) = (Vec::new(), Vec::new());
        for DeclaredApp { spec, .. } in self.apps.iter().rev().filter(|other| other.node == *node) {
            let is_needed = wanted.contains(&&spec.name);
            wanted.extend(spec.after.iter().filter(|_| is_needed || spec.name == app));
            needed.extend(is_needed.then_some(spec.name.as_str()));
        }
        needed.reverse();
        needed
    }

    /// The site's registry, if the flow pushes to one and its address is known by now.
    pub fn registry(&self) -> Option<&Address> {
        self.federation.as_ref()?.address.as_ref()
    }

    /// The same, for an app that comes after the `Federate` step.
    pub fn registry_for(&self, app: &str) -> Option<&Address> {
        let mut later = self.apps.iter().skip(self.federation.as_ref()?.earlier_apps);
        self.registry().filter(|_| later.any(|later| later.spec.name == app))
    }
}
