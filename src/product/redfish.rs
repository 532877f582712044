//! A physical server, and the settings that lead to it and to its BMC.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, ensure};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};
use ureq::http::Uri;

use super::settings::{SettingSpec, SettingTable};

/// A server that is installed from an ISO image, apart from that image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RedfishSpec {
    /// Of the image's bytes alone: how the file was stored is no reason to reinstall a server.
    pub iso_sha256: String,
    /// In the form that `Configure` takes.
    pub settings: BTreeMap<String, String>,
}

impl RedfishSpec {
    /// The image's name in the machine's part.
    pub const ISO: &str = "os.iso";
}

const fn key(name: &'static str, check: fn(&str) -> Result<()>) -> SettingSpec {
    SettingSpec { name, secret: false, check }
}

impl SettingTable {
    pub const REDFISH: Self = Self {
        shared: &["address", "gateway", "dns"],
        own: &[
            key("url", |text| origin(text).map(drop)),
            key("username", |_| Ok(())),
            SettingSpec { name: "password", secret: true, check: |_| Ok(()) },
            key("ca", |text| or_empty(text, authorities)),
            key("fingerprint", |text| or_empty(text, fingerprint)),
            key("system", |_| Ok(())),
            key("serial", |_| Ok(())),
            key("serve", |text| listening_address(text).map(drop)),
            key("mac", |text| or_empty(text, mac)),
            key("install_timeout_secs", |text| timeout(text).map(drop)),
            key("reinstall", |_| Ok(())),
        ],
        agree: |settings| {
            ensure!(settings.address.is_some(), "a server needs its `address`, such as 192.0.2.10/24");
            let is_static = settings.gateway.is_some() || !settings.dns.is_empty();
            ensure!(!is_static || settings.own("mac").is_some(), "gateway and dns need the network card: set `mac`");
            Ok(())
        },
    };
}

fn or_empty<T>(text: &str, parse: fn(&str) -> Result<T>) -> Result<()> {
    if text.is_empty() { Ok(()) } else { parse(text).map(drop) }
}

/// `https://HOST[:PORT]`.
pub(crate) fn origin(text: &str) -> Result<String> {
    let uri = text.parse::<Uri>().ok().filter(|uri| uri.scheme_str() == Some("https"));
    let uri = uri.filter(|uri| ["", "/redfish", "/redfish/v1"].contains(&uri.path().trim_end_matches('/')));
    let authority = uri.as_ref().and_then(Uri::authority).context("write https://HOST or https://HOST:PORT")?;
    ensure!(!authority.as_str().contains('@'), "give the account as `username` and `password`");
    Ok(format!("https://{authority}"))
}

pub(crate) fn authorities(pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found = Vec::from_iter(CertificateDer::pem_slice_iter(pem.as_bytes()).map_while(Result::ok));
    let (usable, _) = RootCertStore::empty().add_parsable_certificates(found.iter().cloned());
    ensure!(usable > 0, "give certificates in PEM form, with --set-file MACHINE.ca=FILE");
    Ok(found)
}

/// Takes what `openssl x509 -fingerprint -sha256` and browsers show.
pub(crate) fn fingerprint(text: &str) -> Result<[u8; 32]> {
    let digits = text.rsplit('=').next().unwrap_or_default().to_lowercase();
    let digits = digits.trim_start_matches("sha256:").replace([':', ' '], "");
    hex::FromHex::from_hex(digits).ok().context("give the SHA-256 of the BMC's certificate, as 64 hex digits")
}

/// With no port, any free one.
pub(crate) fn listening_address(text: &str) -> Result<SocketAddr> {
    let address = text.parse().or_else(|_| text.parse().map(|ip: IpAddr| SocketAddr::new(ip, 0))).ok();
    let address = address.filter(|address| !address.ip().is_unspecified());
    address.context("give the one address of this host that the BMC can reach, as ADDRESS or ADDRESS:PORT")
}

pub(crate) fn mac(text: &str) -> Result<String> {
    let pairs: Vec<&str> = text.split([':', '-']).collect();
    let well_formed = pairs.len() == 6 && pairs.iter().all(|pair| pair.len() == 2 && hex::decode(pair).is_ok());
    ensure!(well_formed, "give a network card's address, such as 02:00:00:12:34:56");
    Ok(pairs.join(":").to_lowercase())
}

pub(crate) fn timeout(text: &str) -> Result<u32> {
    super::settings::number(text, 1..=86_400)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::product::Settings;

    #[test]
    fn settings_take_the_forms_that_people_copy() {
        assert_eq!(origin("https://bmc.example:8443/redfish/v1/").unwrap(), "https://bmc.example:8443");
        assert_eq!(mac("02-00-00-AB-CD-EF").unwrap(), "02:00:00:ab:cd:ef");
        assert_eq!(listening_address("2001:db8::1").unwrap().to_string(), "[2001:db8::1]:0");
        for text in ["ab".repeat(32), format!("sha256 Fingerprint={}", ["AB"; 32].join(":"))] {
            assert_eq!(fingerprint(&text).unwrap(), [0xab; 32]);
        }
    }

    #[test]
    fn bad_settings_name_the_remedy() {
        for (key, value, remedy) in [
            ("url", "http://bmc.example", "https://HOST"),
            ("url", "https://admin@bmc.example", "`username`"),
            ("ca", "ca.pem", "--set-file"),
            ("fingerprint", "AB:CD", "64 hex digits"),
            ("serve", "0.0.0.0:8080", "the one address"),
            ("mac", "eth0", "network card"),
            ("memory_mib", "1024", "no setting"),
        ] {
            let error = format!("{:#}", SettingTable::REDFISH.set(&mut Settings::default(), key, value).unwrap_err());
            assert!(error.contains(remedy), "{error}");
        }
    }
}
