//! Who listens where.

use std::net::SocketAddrV4;

use super::document::Location;

/// The addresses that are taken on one machine, each with its owner.
#[derive(Default)]
pub struct Ports(Vec<(SocketAddrV4, String)>);

impl Ports {
    /// Takes an address for `owner`, or says at `location` who has it.
    pub fn claim(&mut self, address: SocketAddrV4, owner: String, location: &Location, remedy: &str) {
        let overlaps = |other: &SocketAddrV4| {
            let everywhere = other.ip().is_unspecified() || address.ip().is_unspecified();
            other.port() == address.port() && (everywhere || other.ip() == address.ip())
        };
        match self.0.iter().find(|(other, _)| overlaps(other)) {
            Some((_, first)) => {
                location.error(format!("port {} is wanted by both {first} and {owner}; {remedy}", address.port()));
            }
            None => self.0.push((address, owner)),
        }
    }
}
