//! The watcher's name server.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, RCODE, ResourceRecord, TYPE};

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 19, 0, 1);
const MOST_NAMES: usize = 60_000;

#[derive(Default)]
pub(super) struct Names {
    addresses: HashMap<String, Ipv4Addr>,
}

impl Names {
    /// The name that a query asks for, and the answer.
    pub fn answer(&mut self, query: &[u8]) -> Option<(String, Vec<u8>)> {
        let mut reply = Packet::parse(query).ok()?.into_reply();
        let question = reply.questions.first()?.clone();
        let name = question.qname.to_string().to_lowercase();
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        // An engine passes on the name of a container that is down. A wrong address would outlast that.
        if !name.contains('.') || self.addresses.len() >= MOST_NAMES {
            *reply.rcode_mut() = RCODE::NameError;
        } else if question.qtype == TYPE::A.into() {
            let next = Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + self.addresses.len() as u32);
            let address = *self.addresses.entry(name.clone()).or_insert(next);
            reply.answers.push(ResourceRecord::new(question.qname, CLASS::IN, 0, RData::A(address.into())));
        }
        Some((name, reply.build_bytes_vec().ok()?))
    }

    /// The name that was given this address, or else the address.
    pub fn host(&self, address: IpAddr) -> String {
        let name = self.addresses.iter().find(|(_, given)| address == **given).map(|(name, _)| name.clone());
        name.unwrap_or_else(|| address.to_string())
    }
}
