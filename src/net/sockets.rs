//! The sockets of this machine, and which of them listen, as `/proc/net` tells it.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use super::endpoint::{Endpoint, loopback_for};
use super::port::{Port, Protocol};

pub struct Listener {
    pub endpoint: Endpoint,
    /// What `/proc/PID/fd` calls its socket.
    pub inode: u64,
}

/// A row of one of the kernel's tables.
pub struct Socket {
    pub local: SocketAddr,
    pub remote: SocketAddr,
    pub inode: u64,
    is_listening: bool,
}

/// IPv4 comes first in each protocol.
pub fn listeners() -> Vec<Listener> {
    let of = |protocol| {
        let listening = sockets("/proc/net".as_ref(), protocol).into_iter().filter(|socket| socket.is_listening);
        listening.map(move |Socket { local, inode, .. }| Listener {
            endpoint: Endpoint { ip: local.ip(), port: Port { number: local.port(), protocol } },
            inode,
        })
    };
    of(Protocol::Tcp).chain(of(Protocol::Udp)).collect()
}

/// `tables` is the folder `net` of a process. A table that cannot be read counts as empty.
pub fn sockets(tables: &Path, protocol: Protocol) -> Vec<Socket> {
    let read =
        |family| std::fs::read_to_string(tables.join(format!("{}{family}", protocol.name()))).unwrap_or_default();
    ["", "6"].map(read).concat().lines().filter_map(|row| parse(row, protocol)).collect()
}

fn parse(row: &str, protocol: Protocol) -> Option<Socket> {
    const LISTENING: &str = "0A";
    const UNCONNECTED: &str = "07";
    let fields: Vec<&str> = row.split_whitespace().collect();
    let is_listening = *fields.get(3)? == if protocol.is_tcp() { LISTENING } else { UNCONNECTED };
    let (local, remote) = (parse_address(fields[1])?, parse_address(fields[2])?);
    Some(Socket { local, remote, inode: fields.get(9)?.parse().ok()?, is_listening })
}

fn parse_address(field: &str) -> Option<SocketAddr> {
    let (address, port) = field.split_once(':')?;
    // Each four bytes of the address are printed as one of the machine's own numbers.
    let words = hex::decode(address).ok()?;
    let bytes: Vec<u8> = words.as_chunks().0.iter().flat_map(|word| u32::from_be_bytes(*word).to_ne_bytes()).collect();
    let ip = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from)).ok()?;
    Some((ip.to_canonical(), u16::from_str_radix(port, 16).ok()?).into())
}

/// Where this machine reaches one of its own ports: at 127.0.0.1, unless that is not listened on and another address is.
pub fn local_address(port: Port) -> Endpoint {
    let usual = Endpoint::localhost(port);
    let bound: Vec<Endpoint> = listeners().iter().map(|it| it.endpoint).filter(|it| it.port == port).collect();
    // The table does not say whether a socket on `::` takes IPv4 too. If it does, 127.0.0.1 cannot be bound.
    let takes_usual = |it: &Endpoint| it.overlaps(usual) || (it.ip.is_unspecified() && usual.bind().is_err());
    let other = bound.first().filter(|_| !bound.iter().any(takes_usual));
    other.map_or(usual, |other| Endpoint { ip: loopback_for(other.ip), port })
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, UdpSocket};

    use super::*;

    #[test]
    fn a_port_is_reached_where_it_is_listened_on() {
        for (bound, reached) in [("127.0.0.2", "127.0.0.2"), ("::1", "::1"), ("::ffff:127.0.0.1", "127.0.0.1")] {
            let (tcp, udp) = (TcpListener::bind((bound, 0)).unwrap(), UdpSocket::bind((bound, 0)).unwrap());
            for port in [Port::tcp(tcp.local_addr().unwrap().port()), Port::udp(udp.local_addr().unwrap().port())] {
                assert_eq!(local_address(port).to_string(), port.at(reached));
            }
        }
    }
}
