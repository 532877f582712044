//! Which certificate of a server is trusted.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};
use x509_parser::time::ASN1Time;

use crate::sha256::Sha256;

/// Starts the text of a certificate that a verifier with a pin refuses, which reaches the caller inside other libraries'
/// errors.
pub const REFUSAL: &str = "its certificate has the SHA-256 fingerprint";

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but AWS-LC would add 1 MB to every installer")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

#[derive(Debug)]
pub struct Verifier {
    authorities: Vec<CertificateDer<'static>>,
    chain: Option<Arc<WebPkiServerVerifier>>,
    /// For a server that may be trusted by a fingerprint: the one that is set, if one is.
    pin: Option<Option<[u8; 32]>>,
    provider: Arc<CryptoProvider>,
}

impl Verifier {
    /// It trusts what one of `authorities` has signed, and each of those certificates itself. A plain `openssl req -x509`
    /// makes one that is both a server's and an authority's.
    pub fn new(authorities: Vec<CertificateDer<'static>>) -> Self {
        let (provider, mut roots) = (provider(), RootCertStore::empty());
        roots.add_parsable_certificates(authorities.iter().cloned());
        let chain = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider.clone()).build().ok();
        Self { authorities, chain, pin: None, provider }
    }

    /// A certificate must then pass each test that is given, and at least one must be.
    #[must_use]
    pub fn or_pinned(self, fingerprint: Option<[u8; 32]>) -> Self {
        Self { pin: Some(fingerprint), ..self }
    }

    fn by_authority(
        &self,
        own: &CertificateDer,
        others: &[CertificateDer],
        name: &ServerName,
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        if !self.authorities.iter().any(|authority| authority == own) {
            let chain = self.chain.as_ref().ok_or(CertificateError::UnknownIssuer)?;
            return chain.verify_server_cert(own, others, name, &[], now).map(drop);
        }
        rustls::client::verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
        let (_, read) = x509_parser::parse_x509_certificate(own).map_err(|_| CertificateError::BadEncoding)?;
        match ASN1Time::from_timestamp(now.as_secs() as i64) {
            Ok(now) if read.validity().is_valid_at(now) => Ok(()),
            Ok(now) if now < read.validity().not_before => Err(CertificateError::NotValidYet.into()),
            _ => Err(CertificateError::Expired.into()),
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let (shown, vouched) = (Sha256::digest(own), self.by_authority(own, others, name, now));
        let objection = match (self.pin, vouched) {
            (None, vouched) => return vouched.map(|()| ServerCertVerified::assertion()),
            (Some(None), _) if self.authorities.is_empty() => "neither `ca` nor `fingerprint` is set".to_owned(),
            (Some(Some(pinned)), _) if pinned != shown => "`fingerprint` names another".to_owned(),
            (_, Err(error)) if !self.authorities.is_empty() => format!("`ca` does not vouch for it ({error})"),
            _ => return Ok(ServerCertVerified::assertion()),
        };
        let shown = shown.map(|byte| hex::encode_upper([byte])).join(":");
        Err(rustls::Error::General(format!("{REFUSAL} {shown}, and {objection}")))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
