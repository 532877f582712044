//! An HTTP client, with the certificates that it trusts and shows.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use ureq::config::{Config, ConfigBuilder};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfigBuilder};
use ureq::typestate::AgentScope;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{ConnectProxyConnector, Connector, TcpConnector};

use super::connector::Tls;
use super::verifier::{Verifier, provider};

/// The agent for a configuration whose certificates come from `roots` and `identity`.
pub fn agent(config: Config) -> Result<ureq::Agent> {
    let tls = config.tls_config();
    let (RootCerts::Specific(roots), false) = (tls.root_certs(), tls.disable_verification()) else {
        return Ok(config.new_agent());
    };
    let tls =
        Tls::new(Verifier::new(roots.iter().map(|root| root.der().to_vec().into()).collect()), tls.client_cert())?;
    let connector = ConnectProxyConnector::default().chain(TcpConnector::default()).chain(tls);
    Ok(ureq::Agent::with_parts(config, connector, DefaultResolver::default()))
}

/// A client that takes no proxy from the environment and follows no redirect, so it reaches only what it is told to.
pub fn client(tls: TlsConfigBuilder) -> ConfigBuilder<AgentScope> {
    let silence = Some(Duration::from_secs(300));
    ureq::Agent::config_builder()
        .tls_config(tls.unversioned_rustls_crypto_provider(provider()).build())
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent("knarr")
        .timeout_resolve(Some(Duration::from_secs(20)))
        .timeout_connect(Some(Duration::from_secs(20)))
        .timeout_per_read(silence)
        .timeout_per_write(silence)
}

/// The certificates in `pem`, or with none given the host's own authorities, which `SSL_CERT_FILE` and `SSL_CERT_DIR`
/// replace.
pub fn roots(pem: Option<&[u8]>) -> Result<RootCerts> {
    let system = || Ok(owned(&rustls_native_certs::load_native_certs().certs));
    Ok(RootCerts::new_with_certs(&pem.map_or_else(system, certificates)?))
}

fn owned(certificates: &[CertificateDer]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}

fn certificates(pem: &[u8]) -> Result<Vec<Certificate<'static>>> {
    let pem = crate::text::clean(&String::from_utf8_lossy(pem));
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().unwrap_or_default();
    ensure!(!found.is_empty(), "it holds no certificate in PEM form, from `-----BEGIN CERTIFICATE-----` on");
    Ok(owned(&found))
}

/// A client certificate with its key. They are tried here, since ureq panics on a pair that does not match.
pub fn identity(certificate: &[u8], key: &[u8]) -> Result<ClientCert> {
    let chain = certificates(certificate)?;
    let der = PrivateKeyDer::from_pem_slice(key).ok().context("its key is not an unencrypted key in PEM form")?;
    let owned = chain.iter().map(|link| CertificateDer::from(link.der().to_vec())).collect();
    let signer = rustls::crypto::ring::sign::any_supported_type(&der).context("its key is of an unknown kind")?;
    rustls::sign::CertifiedKey::new(owned, signer).keys_match().context("it cannot be used with its key")?;
    Ok(ClientCert::new_with_certs(&chain, PrivateKey::from_pem(key)?))
}

/// What a server does that no setting of the site's can make up for, with the remedy, if an error of TLS tells of that.
pub fn outdated(error: &str) -> Option<&'static str> {
    let has = |words: &[&str]| words.iter().any(|word| error.contains(word));
    if has(&["UnsupportedCertVersion"]) {
        Some(
            "has a certificate of X.509 version 1, which can name no host: give it one of version 3 with a subjectAltName",
        )
    } else if has(&["ProtocolVersion", "HandshakeFailure", "InsufficientSecurity", "peer is incompatible"]) {
        Some("agrees to no version or cipher of TLS that Knarr has: turn on TLS 1.2 with ECDHE and AES-GCM, or TLS 1.3")
    } else {
        None
    }
}

/// Explains why `server` gave no answer. `authority` says how the site names its certificate authority.
pub fn unreachable(error: &ureq::Error, server: &str, authority: &str) -> anyhow::Error {
    let text = error.to_string();
    if text.contains("CaUsedAsEndEntity") {
        anyhow!("{server} shows an authority's certificate (CA:TRUE) as its own: to trust that very one, {authority}")
    } else if let Some(cause) = outdated(&text) {
        anyhow!("{server} {cause}")
    } else if text.contains("invalid peer certificate") {
        anyhow!(
            "the certificate of {server} is not trusted ({text}): check its name and dates; to name its authority, {authority}"
        )
    } else {
        anyhow!("cannot reach {server} ({text}): check its address, and that it runs")
    }
}
