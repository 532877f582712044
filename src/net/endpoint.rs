//! An address and a port that something can listen on.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::{fmt, io};

use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use super::port::{Port, Protocol};

/// The unspecified address stands for all addresses of its own family, and for none of the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    pub ip: IpAddr,
    pub port: Port,
}

impl Endpoint {
    /// A port of every address, in both families.
    pub fn everywhere(port: Port) -> [Self; 2] {
        [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()].map(|ip| Self { ip, port })
    }

    /// A port of 127.0.0.1.
    pub fn localhost(port: Port) -> Self {
        Self { ip: Ipv4Addr::LOCALHOST.into(), port }
    }

    pub fn address(self) -> SocketAddr {
        SocketAddr::new(self.ip, self.port.number)
    }

    /// Whether only one of the two can be bound.
    pub fn overlaps(self, other: Self) -> bool {
        let same_address = self.ip == other.ip || self.ip.is_unspecified() || other.ip.is_unspecified();
        self.port == other.port && self.ip.is_ipv4() == other.ip.is_ipv4() && same_address
    }

    /// A socket that is bound here and, for TCP, listens.
    pub fn bind(self) -> io::Result<OwnedFd> {
        let family = if self.ip.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let is_tcp = self.port.protocol == Protocol::Tcp;
        let kind = if is_tcp { SocketType::STREAM } else { SocketType::DGRAM };
        let socket = net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?;
        if self.ip.is_ipv6() {
            sockopt::set_ipv6_v6only(&socket, true)?;
        }
        // For TCP this passes over closed connections. For UDP it would share the port.
        sockopt::set_socket_reuseaddr(&socket, is_tcp)?;
        net::bind(&socket, &self.address())?;
        if is_tcp {
            net::listen(&socket, libc::SOMAXCONN)?;
        }
        Ok(socket)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", self.address(), self.port.protocol.suffix())
    }
}

/// The address by which this machine reaches what is bound to `ip`.
pub fn loopback_for(ip: IpAddr) -> IpAddr {
    match ip {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        _ => ip,
    }
}
