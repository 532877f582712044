//! An entry of `reaches`: what an app may try to reach outside its site.

use std::net::IpAddr;
use std::str::FromStr;

use anyhow::{Context, Result};

use super::ports::health_host;
use crate::net::Port;

/// `HOST`, or `HOST:PORT`. A host that starts with `*.` stands for all names below the rest, and `*` for any.
#[derive(Debug, PartialEq)]
pub struct Reach {
    host: String,
    port: Option<Port>,
}

impl Reach {
    /// With no `port`, the host is only looked up or pinged.
    pub fn covers(&self, host: &str, port: Option<Port>) -> bool {
        let is_host = self.host.strip_prefix('*').map_or(self.host == host, |domain| host.ends_with(domain));
        is_host && self.port.zip(port).is_none_or(|(declared, port)| declared == port)
    }
}

impl FromStr for Reach {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let is_bare = text.parse::<IpAddr>().is_ok() || text.ends_with(']');
            let (host, port) = text.rsplit_once(':').filter(|_| !is_bare).map_or((text, None), |it| (it.0, Some(it.1)));
            let host = match (host, host.strip_prefix("*.")) {
                ("*", _) => host.to_owned(),
                (_, Some(domain)) => format!("*.{}", health_host(domain).ok()?),
                _ => health_host(host).ok()?,
            };
            let name = || host.trim_end_matches('.').to_lowercase();
            let host = host.parse::<IpAddr>().map_or_else(|_| name(), |address| address.to_string());
            Some(Self { host, port: port.map(str::parse).transpose().ok()? })
        };
        parse().with_context(|| {
            format!(
                "{text:?} is no host and port: write one such as \"ldap.site.test:636\", \"*.site.test\" or \
                 \"192.0.2.1:123/udp\", with no scheme or path"
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_covers_what_it_names() {
        let (https, time) = (Some(Port::tcp(443)), Some(Port::udp(123)));
        for (entry, host, port, covers) in [
            ("A.test.:443", "a.test", https, true),
            ("a.test:443", "a.test", None, true),
            ("a.test:123", "a.test", time, false),
            ("a.test:123/udp", "a.test", time, true),
            ("a.test", "a.test", time, true),
            ("a.test", "b.a.test", None, false),
            ("*.a.test:443", "c.b.a.test", https, true),
            ("*.a.test", "ba.test", None, false),
            ("*:123/udp", "192.0.2.1", time, true),
            ("[2001:DB8:0::9]:443", "2001:db8::9", https, true),
            ("2001:db8::9", "2001:db8::9", https, true),
        ] {
            assert_eq!(entry.parse::<Reach>().unwrap().covers(host, port), covers, "{entry} and {host}");
        }
        for entry in ["", "https://a.test", "a.test/path", "a.test:0", "a.test:", "a*.test", "a test"] {
            assert!(entry.parse::<Reach>().is_err(), "{entry}");
        }
    }
}
