//! What people need to know of a certificate: its names, its issuer and its dates.

use std::fmt;
use std::net::IpAddr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use serde::{Serialize, Serializer};
use x509_parser::prelude::{ASN1Time, GeneralName};

use super::name::Name;
use crate::text::printable;

const WARNING_PERIOD: Duration = Duration::from_secs(30 * 86_400);

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    pub names: Vec<Name>,
    pub issuer: String,
    /// These two bound the time in which the whole chain holds.
    #[serde(serialize_with = "rfc3339")]
    pub not_before: SystemTime,
    #[serde(serialize_with = "rfc3339")]
    pub not_after: SystemTime,
}

impl Summary {
    /// `chain` is in PEM, and starts with the server's certificate.
    pub(crate) fn of(chain: &str) -> Result<Self> {
        let blocks = pem::parse_many(chain)?;
        let parsed = blocks.iter().map(|block| Ok(x509_parser::parse_x509_certificate(block.contents())?.1));
        let chain: Vec<_> = parsed.collect::<Result<_>>()?;
        let leaf = chain.first().context("there is no certificate")?;
        let names = leaf.subject_alternative_name()?.map(|it| &it.value.general_names[..]).unwrap_or_default();
        let time = |time: ASN1Time| UNIX_EPOCH + Duration::from_secs(time.timestamp().try_into().unwrap_or(0));
        let dates = || chain.iter().map(|it| it.validity());
        Ok(Self {
            names: names.iter().filter_map(name).collect(),
            issuer: printable(&leaf.issuer().to_string()),
            not_before: time(dates().map(|it| it.not_before).fold(leaf.validity().not_before, Ord::max)),
            not_after: time(dates().map(|it| it.not_after).fold(leaf.validity().not_after, Ord::min)),
        })
    }

    /// What is wrong with its dates at `now`, or soon will be, as the end of "the certificate ...".
    pub(crate) fn concern(&self, now: SystemTime) -> Option<String> {
        let clock = format!("by this host's clock, which says {}", day(now));
        match self.not_after.duration_since(now) {
            Err(_) => Some(format!("expired on {} {clock}", day(self.not_after))),
            Ok(_) if now < self.not_before => Some(format!("is not valid until {} {clock}", day(self.not_before))),
            Ok(left) => (left <= WARNING_PERIOD).then(|| format!("expires on {}, within 30 days", day(self.not_after))),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "for {}, issued by {:?}, until {}", Name::join(&self.names), self.issuer, day(self.not_after))
    }
}

fn name(name: &GeneralName) -> Option<Name> {
    match *name {
        GeneralName::DNSName(name) => Some(Name::Dns(printable(name).to_ascii_lowercase())),
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok().map(Name::Ip)
        }
        _ => None,
    }
}

fn day(time: SystemTime) -> String {
    format!("{:.10}", humantime::format_rfc3339_seconds(time.max(UNIX_EPOCH)).to_string())
}

fn rfc3339<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&humantime::format_rfc3339_seconds(*time))
}
