//! An entry of a machine's `publish` list.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::net::{Endpoint, Port, Protocol};

const FORM: &str = "write [ADDRESS:][HOST_PORT:]PORT[/udp], with an IPv6 address in square brackets";

/// A host address that leads to a port of a machine. Its serialised form is part of a container's system id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Forward {
    pub host: SocketAddr,
    pub guest: u16,
    #[serde(default, skip_serializing_if = "Protocol::is_tcp")]
    pub protocol: Protocol,
}

impl Forward {
    /// From the same port of 127.0.0.1.
    pub(super) fn same(port: Port) -> Self {
        Self { host: Endpoint::localhost(port).address(), guest: port.number, protocol: port.protocol }
    }

    /// What it takes of the host.
    pub fn endpoint(&self) -> Endpoint {
        Endpoint { ip: self.host.ip(), port: Port { number: self.host.port(), protocol: self.protocol } }
    }

    pub fn guest_port(&self) -> Port {
        Port { number: self.guest, protocol: self.protocol }
    }
}

impl FromStr for Forward {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (ip, ports): (IpAddr, _) = match (text.split_once("]:"), text.split_once(':')) {
            (Some((ip, ports)), _) => {
                (ip.strip_prefix('[').context(FORM)?.parse::<Ipv6Addr>().context(FORM)?.to_canonical(), ports)
            }
            (None, Some((ip, ports))) if ip.contains('.') => (ip.parse().context(FORM)?, ports),
            _ => (Ipv4Addr::LOCALHOST.into(), text),
        };
        let (host, guest) = match ports.split(':').collect::<Vec<_>>()[..] {
            [guest] => (None, guest),
            [host, guest] if !host.contains('/') => (Some(host), guest),
            _ => bail!(FORM),
        };
        let guest: Port = guest.parse().context(FORM)?;
        let host = host.map_or(Ok(guest), str::parse).context(FORM)?;
        Ok(Self { host: SocketAddr::new(ip, host.number), guest: guest.number, protocol: guest.protocol })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_form_is_read() {
        for (text, expected) in [
            ("80", "127.0.0.1:80>80"),
            ("8080:80/tcp", "127.0.0.1:8080>80"),
            ("0.0.0.0:443", "0.0.0.0:443>443"),
            ("192.0.2.1:514:5140/udp", "192.0.2.1:514/udp>5140/udp"),
            ("[::]:53/udp", "[::]:53/udp>53/udp"),
            ("[2001:db8::1]:8443:443", "[2001:db8::1]:8443>443"),
            ("[::ffff:192.0.2.1]:80", "192.0.2.1:80>80"),
        ] {
            let forward: Forward = text.parse().unwrap();
            assert_eq!(format!("{}>{}", forward.endpoint(), forward.guest_port()), expected);
        }
        for text in ["80:0", "::1:80", "2001:db8::1:80", "[::1]", "[1.2.3.4]:80", "a.b:80", "53/udp:53", "1:2:3"] {
            assert!(text.parse::<Forward>().unwrap_err().to_string().contains("HOST_PORT"), "{text}");
        }
    }

    #[test]
    fn what_release_1_could_write_keeps_its_serialised_form() {
        let forward = serde_json::to_string(&Forward::same(Port::tcp(80))).unwrap();
        assert_eq!(forward, r#"{"host":"127.0.0.1:80","guest":80}"#);
    }
}
