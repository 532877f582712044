//! A port with its protocol, written as `443` or `5140/udp`.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
}

impl Protocol {
    pub fn name(self) -> &'static str {
        if self.is_tcp() { "tcp" } else { "udp" }
    }

    pub fn is_tcp(&self) -> bool {
        *self == Self::Tcp
    }

    /// What follows a port's number. TCP goes without saying.
    pub fn suffix(self) -> &'static str {
        if self.is_tcp() { "" } else { "/udp" }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Port {
    pub number: u16,
    pub protocol: Protocol,
}

impl Port {
    pub fn tcp(number: u16) -> Self {
        Self { number, protocol: Protocol::Tcp }
    }

    pub fn udp(number: u16) -> Self {
        Self { number, protocol: Protocol::Udp }
    }

    /// This port of `host`, which is a name or an address.
    pub fn at(self, host: &str) -> String {
        if host.parse::<Ipv6Addr>().is_ok() { format!("[{host}]:{self}") } else { format!("{host}:{self}") }
    }
}

impl FromStr for Port {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (number, name) = text.split_once('/').unwrap_or((text, "tcp"));
        let number = number.parse().ok().filter(|number| *number != 0);
        let protocol = [Protocol::Tcp, Protocol::Udp].into_iter().find(|it| it.name().eq_ignore_ascii_case(name));
        let port = number.zip(protocol).map(|(number, protocol)| Self { number, protocol });
        port.with_context(|| {
            format!("{text:?} is no port: give one number from 1 to 65535, with `/udp` after it for UDP")
        })
    }
}

impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", self.number, self.protocol.suffix())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_a_number_and_perhaps_a_protocol() {
        for (text, port) in [("1", Port::tcp(1)), ("80/tcp", Port::tcp(80)), ("65535/UDP", Port::udp(65535))] {
            assert_eq!(text.parse::<Port>().unwrap(), port);
        }
        for text in ["", "0", "65536", "http", "80/", "80/sctp", "/udp", "80-90", "8080:80", "53/tcp/udp"] {
            assert!(text.parse::<Port>().is_err(), "{text}");
        }
    }

    #[test]
    fn only_an_ipv6_address_gets_brackets() {
        let shown = ["db.test", "192.0.2.1", "2001:db8::1"].map(|host| Port::udp(53).at(host));
        assert_eq!(shown, ["db.test:53/udp", "192.0.2.1:53/udp", "[2001:db8::1]:53/udp"]);
    }
}
