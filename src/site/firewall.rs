//! The ports of a product that a firewall must let through.

use std::collections::BTreeSet;

use anyhow::Result;

use super::answers::Answers;
use super::handle::Site;
use super::volumes::located;
use crate::firewall::{CONSENT, Request, parse_consent};
use crate::install::Op;
use crate::machine::Machine;
use crate::net::Port;
use crate::runtime::{self, App, Node};

pub(super) fn may_open(answers: &Answers) -> bool {
    answers.given.get(CONSENT).and_then(|answer| parse_consent(answer.text()?).ok()).unwrap_or(false)
}

/// A container engine gets what it publishes past the firewall by itself.
pub(super) fn ports<'a>(node: &Node, apps: &[App], machines: impl Iterator<Item = &'a Machine>) -> BTreeSet<Port> {
    let own =
        apps.iter().filter(|app| app.node == *node && app.plan.compose.is_none() && runtime::class_of(app).uses_node);
    let of_host = machines.map(|machine| machine.info()).filter(|it| it.runs_cloud_init || it.shares_host_network);
    let forwards = of_host.filter(|_| node.is_host()).flat_map(|info| info.host_endpoints());
    let forwards = forwards.filter(|endpoint| !endpoint.ip.is_loopback()).map(|endpoint| endpoint.port);
    own.flat_map(|app| app.plan.service.all_ports()).chain(forwards).collect()
}

/// Brings a node's firewall into line with the installed apps, and warns of each port that stays closed.
pub(super) fn reconcile(site: &mut Site, node: &Node) {
    let state = site.state();
    let ports = ports(node, &state.apps, state.machines.values());
    let may_open = state.current.as_ref().is_some_and(|current| may_open(&current.answers));
    apply(site, node, ports, may_open);
}

/// For a node that the product is leaving.
pub(super) fn close_all(site: &mut Site, node: &Node) {
    apply(site, node, BTreeSet::new(), false);
}

/// The apps run whatever becomes of this, and the next change tries again.
fn apply(site: &mut Site, node: &Node, ports: BTreeSet<Port>, may_open: bool) {
    let request = Request { product: site.product().to_owned(), ports: ports.into_iter().collect(), may_open };
    let closed: Result<Vec<String>> = site.executor(node).call(Op::Firewall(request));
    let warnings = closed.unwrap_or_else(|error| vec![format!("the firewall is not as it should be: {error:#}")]);
    warnings.iter().for_each(|warning| site.events().warn(located(node, warning)));
}
