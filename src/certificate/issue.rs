//! Knarr's own authority, the certificates that it issues, and requests to another. All keys are P-256, which both
//! browsers and FIPS mode accept.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, SerialNumber, date_time_ymd,
};

use super::name::Name;

const DAY: Duration = Duration::from_secs(86_400);
/// Apple's systems refuse a server's certificate that lasts over 825 days, whoever issued it.
const LIFETIME_DAYS: u32 = 820;
/// RFC 5280's limit.
const LONGEST_COMMON_NAME: usize = 64;

/// Each in PEM.
pub(crate) struct Authority {
    pub cert: String,
    pub key: String,
}

impl Authority {
    /// It holds at any time, so it survives having been made by a wrong clock.
    pub fn new(product: &str) -> Result<Self> {
        let (key, mut params) = (KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?, CertificateParams::default());
        // Browsers confuse two authorities of one name.
        params.distinguished_name = common_name(&format!("Knarr CA {:08x} for {product:.40}", rand::random::<u32>()));
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        (params.not_before, params.not_after) = (date_time_ymd(1970, 1, 1), date_time_ymd(9999, 12, 31));
        Ok(Self { cert: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    pub fn issue(&self, names: &[Name], key: &str, now: SystemTime) -> Result<String> {
        let mut params = server(names)?;
        let now = date_time_ymd(1970, 1, 1) + now.duration_since(UNIX_EPOCH).unwrap_or_default();
        // A clock that is earlier than this was never set, and the certificate should outlive its correction.
        let plausible = now.max(date_time_ymd(2026, 1, 1));
        (params.not_before, params.not_after) = (now - DAY, plausible + DAY * LIFETIME_DAYS);
        // By default it comes from the key, and Firefox refuses two certificates of one number.
        params.serial_number = Some(SerialNumber::from_slice(&rand::random::<[u8; 16]>()));
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.use_authority_key_identifier_extension = true;
        let issuer = Issuer::from_ca_cert_pem(&self.cert, KeyPair::from_pem(&self.key)?)?;
        Ok(params.signed_by(&KeyPair::from_pem(key)?, &issuer)?.pem())
    }
}

pub(crate) fn new_key() -> Result<String> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?.serialize_pem())
}

/// A PKCS#10 request, in PEM.
pub(crate) fn signing_request(names: &[Name], key: &str) -> Result<String> {
    let key = KeyPair::from_pem(key).ok().context("Knarr cannot sign with a key of this kind; use `openssl req`")?;
    Ok(server(names)?.serialize_request(&key)?.pem()?)
}

fn server(names: &[Name]) -> Result<CertificateParams> {
    let names = Vec::from_iter(names.iter().map(Name::to_string));
    let subject =
        common_name(names.iter().find(|name| name.len() <= LONGEST_COMMON_NAME).map_or("TLS server", |it| it));
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name = subject;
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    Ok(params)
}

fn common_name(text: &str) -> DistinguishedName {
    let mut name = DistinguishedName::new();
    name.push(DnType::CommonName, text);
    name
}
