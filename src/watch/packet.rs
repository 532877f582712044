//! A packet on its way out, and the answer that refuses it.

use std::net::{IpAddr, SocketAddr};

use etherparse::icmpv4::DestUnreachableHeader;
use etherparse::icmpv6::DestUnreachableCode;
use etherparse::{
    Ethernet2Header, Icmpv4Type, Icmpv6Type, IpHeaders, NetSlice, PacketBuilder, PacketBuilderStep, SlicedPacket,
    TransportSlice,
};

use crate::net::Protocol;

const HOPS: u8 = 64;
/// How much of a packet its refusal quotes.
const QUOTED_BYTES: usize = 128;

/// One that begins something.
pub(super) struct Outgoing<'a> {
    frame: &'a [u8],
    /// Their ports are 0 if the protocol has none.
    pub from: SocketAddr,
    pub to: SocketAddr,
    pub protocol: Option<Protocol>,
    /// That of a datagram.
    pub payload: &'a [u8],
    sequence: u32,
}

impl<'a> Outgoing<'a> {
    pub fn parse(frame: &'a [u8]) -> Option<Self> {
        let packet = SlicedPacket::from_ethernet(frame).ok()?;
        let (from, to): (IpAddr, IpAddr) = match packet.net? {
            NetSlice::Ipv4(ip) => (ip.header().source_addr().into(), ip.header().destination_addr().into()),
            NetSlice::Ipv6(ip) => (ip.header().source_addr().into(), ip.header().destination_addr().into()),
            NetSlice::Arp(_) => return None,
        };
        let (protocol, ports, payload, sequence) = match packet.transport {
            Some(TransportSlice::Tcp(tcp)) if tcp.syn() && !tcp.ack() => {
                (Some(Protocol::Tcp), (tcp.source_port(), tcp.destination_port()), &[][..], tcp.sequence_number())
            }
            Some(TransportSlice::Udp(udp)) => {
                (Some(Protocol::Udp), (udp.source_port(), udp.destination_port()), udp.payload(), 0)
            }
            Some(TransportSlice::Icmpv4(icmp)) if matches!(icmp.icmp_type(), Icmpv4Type::EchoRequest(_)) => {
                <_>::default()
            }
            Some(TransportSlice::Icmpv6(icmp)) if matches!(icmp.icmp_type(), Icmpv6Type::EchoRequest(_)) => {
                <_>::default()
            }
            None => <_>::default(),
            // The rest is the kernel's own talk.
            Some(_) => return None,
        };
        Some(Self { frame, from: (from, ports.0).into(), to: (to, ports.1).into(), protocol, payload, sequence })
    }

    pub fn refusal(&self) -> Option<Vec<u8>> {
        let (ip, mut frame) = (self.reply()?, Vec::new());
        let quoted = &self.frame[Ethernet2Header::LEN..self.frame.len().min(QUOTED_BYTES)];
        let written = if self.protocol == Some(Protocol::Tcp) {
            let reset = ip.tcp(self.to.port(), self.from.port(), 0, 0).rst().ack(self.sequence.wrapping_add(1));
            reset.write(&mut frame, &[])
        } else if self.to.is_ipv4() {
            ip.icmpv4(Icmpv4Type::DestinationUnreachable(DestUnreachableHeader::Port)).write(&mut frame, quoted)
        } else {
            ip.icmpv6(Icmpv6Type::DestinationUnreachable(DestUnreachableCode::Port)).write(&mut frame, quoted)
        };
        written.ok().map(|()| frame)
    }

    /// A datagram in answer to this one.
    pub fn answer(&self, payload: &[u8]) -> Option<Vec<u8>> {
        let mut frame = Vec::new();
        self.reply()?.udp(self.to.port(), self.from.port()).write(&mut frame, payload).ok().map(|()| frame)
    }

    fn reply(&self) -> Option<PacketBuilderStep<IpHeaders>> {
        let (link, _) = Ethernet2Header::from_slice(self.frame).ok()?;
        let link = PacketBuilder::ethernet2([2, 0, 0, 0, 0, 1], link.source);
        match (self.to.ip(), self.from.ip()) {
            (IpAddr::V4(from), IpAddr::V4(to)) => Some(link.ipv4(from.octets(), to.octets(), HOPS)),
            (IpAddr::V6(from), IpAddr::V6(to)) => Some(link.ipv6(from.octets(), to.octets(), HOPS)),
            _ => None,
        }
    }
}
