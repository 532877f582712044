//! What listens on this machine, as `/proc/net` tells it.

use std::net::IpAddr;

use super::endpoint::{Endpoint, loopback_for};
use super::port::{Port, Protocol};

pub struct Listener {
    pub endpoint: Endpoint,
    /// What `/proc/PID/fd` calls its socket.
    pub inode: u64,
}

/// IPv4 comes first in each protocol. A table that cannot be read counts as empty.
pub fn listeners() -> Vec<Listener> {
    let mut listeners = Vec::new();
    for (protocol, family) in [(Protocol::Tcp, ""), (Protocol::Tcp, "6"), (Protocol::Udp, ""), (Protocol::Udp, "6")] {
        let table = std::fs::read_to_string(format!("/proc/net/{}{family}", protocol.name())).unwrap_or_default();
        listeners.extend(table.lines().filter_map(|row| parse(row, protocol)));
    }
    listeners
}

fn parse(row: &str, protocol: Protocol) -> Option<Listener> {
    const LISTENING: &str = "0A";
    const UNCONNECTED: &str = "07";
    let fields: Vec<&str> = row.split_whitespace().collect();
    fields.get(3).filter(|state| **state == if protocol.is_tcp() { LISTENING } else { UNCONNECTED })?;
    let (address, port) = fields[1].split_once(':')?;
    // Each four bytes of the address are printed as one of the machine's own numbers.
    let words = hex::decode(address).ok()?;
    let bytes: Vec<u8> = words.as_chunks().0.iter().flat_map(|word| u32::from_be_bytes(*word).to_ne_bytes()).collect();
    let ip = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from)).ok()?;
    let port = Port { number: u16::from_str_radix(port, 16).ok()?, protocol };
    Some(Listener { endpoint: Endpoint { ip: ip.to_canonical(), port }, inode: fields.get(9)?.parse().ok()? })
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
