//! Whether the ports that the product needs are free.

use std::io::ErrorKind;

use anyhow::Result;

use crate::fsx;
use crate::install::Variables;
use crate::install::ports::{AppPort, app_ports};
use crate::machine::{Findings, Machine};
use crate::net::{Endpoint, Port};
use crate::runtime::{self, Node};
use crate::site::handle::Site;
use crate::site::plan::Resolved;
use crate::site::store;

/// A port that an app or a machine is to listen on.
struct Need {
    /// Whose network it is in.
    node: Node,
    /// Where it most likely listens.
    endpoint: Endpoint,
    /// Whether it may as well listen on any other address.
    anywhere: bool,
    user: String,
    /// The `--set` by which the site can choose another, if it can.
    choice: Option<String>,
}

impl Need {
    /// Two apps whose ports the site cannot choose are their maker's affair.
    fn clashes_with(&self, other: &Self) -> bool {
        self.node == other.node
            && self.endpoint.overlaps(other.endpoint)
            && (self.choice.is_some() || other.choice.is_some())
    }
}

pub(super) fn check(site: &Site, wanted: &Resolved, names: &Variables) -> Result<Findings> {
    let mut found = Findings::default();
    let mut needs = of_apps(wanted, names)?;
    for (machine, _) in wanted.machines.iter().filter(|(machine, _)| !machine.info().shares_host_network) {
        found.warnings.extend(unpublished(machine, &needs));
        needs.extend(of_machine(machine, &needs));
    }
    let (ours, others) = (site.state().host_endpoints(), of_other_products(site, &mut found.warnings)?);
    for (index, need) in needs.iter().enumerate() {
        let (user, port) = (&need.user, need.endpoint.port);
        if let Some(first) = needs[..index].iter().find(|first| first.clashes_with(need)) {
            let choice = need.choice.as_deref().or(first.choice.as_deref()).unwrap_or_default();
            let by = if first.user == *user {
                format!("twice by {user}")
            } else {
                format!("by both {} and {user}", first.user)
            };
            found.problems.push(format!("port {port} is wanted {by}: choose another with {choice}"));
        } else if let Some(trouble) = need.node.is_host().then(|| why_taken(need, &ours, &others)).flatten() {
            let remedy = need.choice.as_ref().map(|it| format!(", or choose another with {it}")).unwrap_or_default();
            found.problems.push(format!("{user} needs port {port}, but {trouble}{remedy}"));
        }
    }
    Ok(found)
}

/// An app may listen on any address of its node. One in a cluster has a network to itself.
fn of_apps(wanted: &Resolved, names: &Variables) -> Result<Vec<Need>> {
    let mut needs = Vec::new();
    let apps = wanted.apps.iter().zip(&wanted.desired.declared.apps);
    for (app, declared) in apps.filter(|(app, _)| runtime::class_of(app).uses_node) {
        // What is being taken over has the ports until then.
        let is_adopted = app.plan.compose.is_some() && wanted.desired.adopts(&app.node, app.name());
        if is_adopted || wanted.desired.has_override(&declared.spec) {
            continue;
        }
        let machine = wanted.machines.iter().find(|(machine, _)| Some(machine.name()) == app.node.machine());
        let on_host = machine.is_some_and(|(machine, _)| machine.info().shares_host_network);
        needs.extend(app_ports(&declared.spec, names)?.into_iter().map(|AppPort { port, value }| Need {
            node: if on_host { Node::Host } else { app.node.clone() },
            endpoint: Endpoint::localhost(port),
            anywhere: true,
            user: format!("app {}", app.name()),
            choice: value.map(|value| format!("--set {value}=PORT")),
        }));
    }
    Ok(needs)
}

/// Its forwards. Without a `publish` list, each follows the value that chooses its app's port.
fn of_machine(machine: &Machine, apps: &[Need]) -> Vec<Need> {
    let (name, info) = (machine.name(), machine.info());
    let needs = info.forwards.iter().map(|forward| {
        let (endpoint, guest) = (forward.endpoint(), forward.guest_port());
        let app = apps.iter().find(|app| app.node.machine() == Some(name) && app.endpoint.port == guest);
        let by_value = app.and_then(|app| app.choice.clone()).filter(|_| info.settings.publish.is_none());
        Need {
            node: Node::Host,
            endpoint,
            anywhere: false,
            user: format!("machine {name}"),
            choice: by_value.or(Some(format!("--set {name}.publish=ADDRESS:PORT:{guest}"))),
        }
    });
    needs.collect()
}

/// A warning if a `publish` list has stayed behind when the site chose another port.
fn unpublished(machine: &Machine, apps: &[Need]) -> Option<String> {
    let name = machine.name();
    let published: Vec<Port> = machine.info().forwards.iter().map(|forward| forward.guest_port()).collect();
    let mut apps = apps.iter().filter(|app| app.node.machine() == Some(name));
    let unused = published.iter().find(|port| apps.clone().all(|app| app.endpoint.port != **port))?;
    let Need { user, endpoint: Endpoint { port, .. }, .. } =
        apps.find(|app| app.choice.is_some() && !published.contains(&app.endpoint.port))?;
    Some(format!(
        "machine {name} publishes its port {unused}, which no app lists, and not port {port} of {user}: to publish that, \
         give --set {name}.publish=ADDRESS:PORT:{port}"
    ))
}

/// What the root's other products listen on, though they may be stopped now, each with its product.
fn of_other_products(site: &Site, warnings: &mut Vec<String>) -> Result<Vec<(Endpoint, String)>> {
    let mut taken = Vec::new();
    for folder in
        fsx::entries(&site.layout().products_dir())?.into_iter().filter(|folder| *folder != site.host.folder())
    {
        let product = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        match store::read(&folder) {
            Ok(state) => taken.extend(state.host_endpoints().into_iter().map(|endpoint| (endpoint, product.clone()))),
            Err(error) => warnings.push(format!(
                "the state of the product {product} cannot be read, so its ports are known only while it runs: {error:#}"
            )),
        }
    }
    Ok(taken)
}

fn why_taken(need: &Need, ours: &[Endpoint], others: &[(Endpoint, String)]) -> Option<String> {
    let endpoints = if need.anywhere { Endpoint::everywhere(need.endpoint.port).into() } else { vec![need.endpoint] };
    let mut new = endpoints.iter().filter(|endpoint| !ours.iter().any(|own| own.overlaps(**endpoint)));
    new.find_map(|&endpoint| match others.iter().find(|(other, _)| other.overlaps(endpoint)) {
        Some((_, product)) => Some(format!("it belongs to {product}: uninstall that")),
        None => why_unusable(endpoint, need.anywhere),
    })
}

/// For what may listen `anywhere`, a host with no IPv6 will do.
fn why_unusable(endpoint: Endpoint, anywhere: bool) -> Option<String> {
    let error = endpoint.bind().err()?;
    let Port { number, protocol } = endpoint.port;
    Some(match error.kind() {
        ErrorKind::AddrInUse => {
            let flag = if protocol.is_tcp() { 't' } else { 'u' };
            format!("it is in use: stop what `ss -l{flag}np 'sport = :{number}'` shows")
        }
        ErrorKind::PermissionDenied => "only root may bind it: run as root".to_owned(),
        _ if anywhere && endpoint.ip.is_ipv6() => return None,
        ErrorKind::AddrNotAvailable => format!("this host has no address {}: add it", endpoint.ip),
        _ => format!("{error}: mend that"),
    })
}
