//! An app's ports, and the target of its health check, as the site's values make them.

use anyhow::{Context, Result};

use super::variables::Variables;
use crate::net::Port;
use crate::product::ports::{health_host, health_port, written_ports};
use crate::product::{ComponentSpec, Health, Probe, template};
use crate::service::ServiceSpec;

pub(crate) struct AppPort {
    pub port: Port,
    /// The value that chooses it, if one does.
    pub value: Option<String>,
}

/// A plan leaves out a port whose value is not known yet.
pub(crate) fn app_ports(spec: &ComponentSpec, names: &Variables) -> Result<Vec<AppPort>> {
    let mut ports = Vec::new();
    for written in written_ports(spec) {
        let Some(port) = resolve(&written, names, str::parse).context("in `ports`")? else { continue };
        ports.push(AppPort { port, value: template::names(&written)?.into_iter().next() });
    }
    Ok(ports)
}

/// Gives the service its ports, and completes its health check.
pub(super) fn apply(spec: &ComponentSpec, names: &Variables, service: &mut ServiceSpec) -> Result<()> {
    service.ports.clone_from(&spec.ports);
    for AppPort { port, .. } in app_ports(spec, names)? {
        let list = if port.protocol.is_tcp() { &mut service.ports } else { &mut service.udp_ports };
        if !list.contains(&port.number) {
            list.push(port.number);
        }
    }
    service.health.iter_mut().try_for_each(|health| complete(health, names)).context("in `health`")
}

fn complete(health: &mut Health, names: &Variables) -> Result<()> {
    if let (Some(written), Probe::Http { port, .. } | Probe::Tcp { port }) =
        (health.port_template.take(), &mut health.probe)
    {
        *port = resolve(&written, names, health_port)?.unwrap_or_default();
    }
    if let Some(written) = health.host.take() {
        health.host = resolve(&written, names, health_host)?;
    }
    Ok(())
}

fn resolve<T>(written: &str, names: &Variables, parse: fn(&str) -> Result<T>) -> Result<Option<T>> {
    let used = template::names(written)?;
    if names.lenient && used.iter().any(|name| !names.known.contains_key(name)) {
        return Ok(None);
    }
    let parsed = parse(&names.expand_public(written)?).map(Some);
    if used.is_empty() { parsed } else { parsed.with_context(|| format!("the value {}", used.join(" or "))) }
}
