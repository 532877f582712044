//! What is asked of every firewall.

use anyhow::Result;

use crate::net::Port;
pub use crate::state::schema::v2::FirewallRule as Rule;

/// One that is running, as it was when it was found.
pub trait Firewall {
    fn name(&self) -> &'static str;
    fn passage(&self, port: Port) -> Passage;
    fn add(&self, rule: &Rule) -> Result<()>;
}

pub enum Passage {
    Open,
    /// These rules would open it.
    Closed(Vec<Rule>),
    /// A rule of the site's own refuses it.
    Forbidden,
}

/// Whether a list such as `80,8000-8100/tcp` has a port. One that names no protocol is for both.
pub fn lists(list: &str, port: Port) -> bool {
    let (numbers, protocol) = list.split_once('/').unwrap_or((list, port.protocol.name()));
    let has = |range: &str| {
        let (first, last) = range.split_once(['-', ':']).unwrap_or((range, range));
        first.parse().ok().zip(last.parse().ok()).is_some_and(|(first, last)| (first..=last).contains(&port.number))
    };
    protocol == port.protocol.name() && numbers.split(',').any(has)
}

/// As both firewalls write it.
pub fn written(port: Port) -> String {
    format!("{}/{}", port.number, port.protocol.name())
}
