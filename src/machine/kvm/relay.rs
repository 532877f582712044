//! Forwards from IPv6 addresses, on which QEMU cannot listen.
//!
//! The runner listens in its place, and passes each connection or datagram on to a port of 127.0.0.1 that QEMU forwards.

use std::io;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::net::{Endpoint, Port, Protocol};

/// Relays each `hostfwd` from an IPv6 address for as long as this process lives. Gives the arguments that QEMU needs.
pub(super) fn take_over(arguments: &[String]) -> Result<Vec<String>> {
    // Held until all are chosen, so that no port is chosen twice.
    let mut reserved = Vec::new();
    let mut option = |option: &str| {
        let Some((outer, guest)) = from_ipv6(option) else { return Ok(option.to_owned()) };
        let protocol = outer.port.protocol;
        let socket = Endpoint::localhost(Port { number: 0, protocol }).bind()?;
        let inner = SocketAddr::try_from(rustix::net::getsockname(&socket)?)?;
        reserved.push(socket);
        relay(outer, inner).with_context(|| format!("cannot listen on {outer}"))?;
        anyhow::Ok(format!("hostfwd={}:{inner}-{guest}", protocol.name()))
    };
    let mut arguments = arguments.to_vec();
    for at in 1..arguments.len() {
        if arguments[at - 1] == "-netdev" {
            arguments[at] = arguments[at].split(',').map(&mut option).collect::<Result<Vec<_>>>()?.join(",");
        }
    }
    Ok(arguments)
}

/// The host's end and the guest's end of `hostfwd=PROTOCOL:[ADDRESS]:PORT-GUEST`.
fn from_ipv6(option: &str) -> Option<(Endpoint, &str)> {
    let (protocol, ends) = option.strip_prefix("hostfwd=")?.split_once(':')?;
    let (host, guest) = ends.split_once('-')?;
    let host = host.parse().ok().filter(SocketAddr::is_ipv6)?;
    Some((Endpoint { ip: host.ip(), port: format!("{}/{protocol}", host.port()).parse().ok()? }, guest))
}

fn relay(outer: Endpoint, inner: SocketAddr) -> io::Result<()> {
    let socket = outer.bind()?;
    match outer.port.protocol {
        Protocol::Tcp => spawn(move || pass_connections(&socket.into(), inner)),
        Protocol::Udp => {
            let sender = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
            spawn(move || pass_datagrams(&socket.into(), &sender, inner))
        }
    }
}

fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<()> {
    thread::Builder::new().spawn(work).map(drop)
}

fn pass_connections(listener: &TcpListener, inner: SocketAddr) {
    for client in listener.incoming() {
        if client.and_then(|client| spawn(move || pass_connection(&client, inner))).is_err() {
            // The process is out of files or threads until a connection ends.
            thread::sleep(Duration::from_millis(100));
        }
    }
}

fn pass_connection(client: &TcpStream, inner: SocketAddr) -> io::Result<()> {
    // A client that has vanished would else hold its connection for ever.
    rustix::net::sockopt::set_socket_keepalive(client, true)?;
    let server = TcpStream::connect(inner)?;
    let pump = |mut from: &TcpStream, mut to: &TcpStream| {
        let copied = to.set_nodelay(true).and_then(|()| io::copy(&mut from, &mut to));
        // One direction may end well before the other, but an error ends both.
        to.shutdown(if copied.is_ok() { Shutdown::Write } else { Shutdown::Both })
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || pump(client, &server))?;
        pump(&server, client)
    })
}

/// Only this way: QEMU lets no datagram out of the guest.
fn pass_datagrams(socket: &UdpSocket, sender: &UdpSocket, inner: SocketAddr) {
    let mut datagram = vec![0; u16::MAX.into()];
    loop {
        // A datagram that cannot be passed on is lost, as on any network.
        let _ = socket.recv(&mut datagram).and_then(|length| sender.send_to(&datagram[..length], inner));
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    /// Has a forward from `port` of ::1 relayed, and gives the address on which QEMU would listen.
    fn relayed(protocol: &str, port: u16) -> SocketAddr {
        let kept = "user,hostfwd=tcp:127.0.0.1:1-10.0.2.15:1";
        let netdev = format!("{kept},hostfwd={protocol}:[::1]:{port}-10.0.2.15:80");
        let arguments = take_over(&["-append", &netdev, "-netdev", &netdev].map(String::from)).unwrap();
        assert_eq!(arguments[1], netdev);
        let ends = arguments[3].strip_prefix(&format!("{kept},hostfwd={protocol}:")).unwrap();
        ends.strip_suffix("-10.0.2.15:80").unwrap().parse().unwrap()
    }

    /// Another test's child holds this process's sockets between its fork and its exec.
    fn bound<T>(bind: impl Fn() -> io::Result<T>) -> T {
        let mut socket = None;
        crate::poll::until(Duration::from_secs(60), || {
            socket = bind().ok();
            socket.is_some()
        });
        socket.unwrap()
    }

    #[test]
    fn a_connection_goes_both_ways_and_ends_one_way_at_a_time() {
        let port = UdpSocket::bind("[::1]:0").unwrap().local_addr().unwrap().port();
        let inner = relayed("tcp", port);
        let qemu = bound(|| TcpListener::bind(inner));
        let mut client = TcpStream::connect(("::1", port)).unwrap();
        client.write_all(b"question").and_then(|()| client.shutdown(Shutdown::Write)).unwrap();
        let (mut server, mut text) = (qemu.accept().unwrap().0, String::new());
        server.read_to_string(&mut text).unwrap();
        server.write_all(b", answer").and_then(|()| server.shutdown(Shutdown::Write)).unwrap();
        client.read_to_string(&mut text).unwrap();
        assert_eq!(text, "question, answer");
    }

    #[test]
    fn a_datagram_arrives_whole() {
        let port = TcpListener::bind("[::1]:0").unwrap().local_addr().unwrap().port();
        let inner = relayed("udp", port);
        let (qemu, mut received) = (bound(|| UdpSocket::bind(inner)), [0; 10_000]);
        UdpSocket::bind("[::1]:0").unwrap().send_to(&[7; 9000], ("::1", port)).unwrap();
        let length = qemu.recv(&mut received).unwrap();
        assert_eq!(received[..length], [7; 9000]);
    }
}
