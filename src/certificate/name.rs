//! A name that a certificate is for.

use std::fmt;
use std::net::IpAddr;

use anyhow::{Result, ensure};
use rustls::pki_types::DnsName;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    /// In lower case. It may start with `*.`.
    Dns(String),
    Ip(IpAddr),
}

impl Name {
    /// The names in a text, between commas or spaces.
    pub fn list(text: &str) -> Result<Vec<Self>> {
        text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty()).map(Self::parse).collect()
    }

    fn parse(text: &str) -> Result<Self> {
        if let Ok(address) = text.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(text).parse() {
            return Ok(Self::Ip(address));
        }
        ensure!(text.is_ascii(), "{text:?} is not in ASCII; write the name in its xn-- form");
        ensure!(
            DnsName::try_from(text.strip_prefix("*.").unwrap_or(text)).is_ok(),
            "{text:?} is no host name or IP address; give it with no scheme, port or path"
        );
        Ok(Self::Dns(text.trim_end_matches('.').to_ascii_lowercase()))
    }

    /// Whether a client that asks for `wanted` accepts this name. A wildcard stands for exactly one label.
    pub(crate) fn covers(&self, wanted: &Self) -> bool {
        let (Self::Dns(own), Self::Dns(wanted)) = (self, wanted) else { return self == wanted };
        own == wanted || wanted.split_once('.').is_some_and(|(_, domain)| own.strip_prefix("*.") == Some(domain))
    }

    pub(crate) fn join<'a>(names: impl IntoIterator<Item = &'a Self>) -> String {
        Vec::from_iter(names.into_iter().map(Self::to_string)).join(", ")
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Dns(name) => name.fmt(f),
            Self::Ip(address) => address.fmt(f),
        }
    }
}

impl serde::Serialize for Name {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
