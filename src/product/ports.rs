//! The ports and the host that an app names in text, which the site's values complete.

use std::net::IpAddr;

use anyhow::{Result, ensure};

use super::component::ComponentSpec;
use crate::net::Port;

/// All of an app's ports as they are written, each once.
pub fn written_ports(spec: &ComponentSpec) -> Vec<String> {
    let mut seen = std::collections::BTreeSet::new();
    let written = spec.ports.iter().map(u16::to_string).chain(spec.port_templates.iter().cloned());
    written.filter(|port| seen.insert(port.clone())).collect()
}

/// The `port` of a health check, after substitution.
pub fn health_port(text: &str) -> Result<u16> {
    let port: Port = text.parse()?;
    ensure!(port.protocol.is_tcp(), "this health check needs a TCP port; check a UDP server with `Exec`");
    Ok(port.number)
}

/// The `host` of a health check, after substitution. An IPv6 address loses its brackets.
pub fn health_host(text: &str) -> Result<String> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let valid = bare.parse::<IpAddr>().is_ok() || rustls::pki_types::DnsName::try_from(text).is_ok();
    ensure!(valid, "{text:?} is no host: give a name such as \"localhost\" or an IP address, with no scheme or port");
    Ok(bare.to_owned())
}
