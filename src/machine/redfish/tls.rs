//! TLS to a BMC, which is trusted by the site's authority or by its certificate's fingerprint, and by nothing else.

use std::io::{Read, Write};
use std::sync::Arc;

use anyhow::Result;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme, StreamOwned};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport, TransportAdapter,
};

use crate::sha256::Sha256;

/// Starts the text of a refused certificate, which reaches the caller inside other libraries' errors.
pub(super) const REFUSAL: &str = "its certificate has the SHA-256 fingerprint";

/// ureq's own connector cannot pin a certificate.
#[derive(Debug)]
pub(super) struct Tls(Arc<ClientConfig>);

impl Tls {
    /// A certificate must pass each test that is given, and at least one must be.
    pub fn new(authorities: Option<RootCertStore>, fingerprint: Option<[u8; 32]>) -> Result<Self> {
        let provider = crate::https::provider();
        let chain = |roots| WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider.clone()).build();
        let judge = Judge { chain: authorities.map(chain).transpose()?, fingerprint, provider: provider.clone() };
        let config = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        Ok(Self(Arc::new(config.dangerous().with_custom_certificate_verifier(Arc::new(judge)).with_no_client_auth())))
    }
}

#[derive(Debug)]
struct Judge {
    chain: Option<Arc<WebPkiServerVerifier>>,
    fingerprint: Option<[u8; 32]>,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Judge {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let shown = Sha256::digest(own);
        let objection = match (&self.chain, self.fingerprint) {
            (None, None) => "neither `ca` nor `fingerprint` is set".to_owned(),
            (_, Some(pinned)) if pinned != shown => "`fingerprint` names another".to_owned(),
            (None, Some(_)) => return Ok(ServerCertVerified::assertion()),
            (Some(chain), _) => match chain.verify_server_cert(own, others, name, ocsp, now) {
                Ok(verified) => return Ok(verified),
                Err(error) => format!("`ca` does not vouch for it ({error})"),
            },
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

impl<In: Transport> Connector<In> for Tls {
    type Out = Secured;

    fn connect(&self, details: &ConnectionDetails, plain: Option<In>) -> Result<Option<Secured>, ureq::Error> {
        let Some(plain) = plain else { return Ok(None) };
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let name = ServerName::try_from(host).map_err(std::io::Error::other)?;
        let mut connection = ClientConnection::new(self.0.clone(), name).map_err(std::io::Error::other)?;
        let mut socket = TransportAdapter::new(plain.boxed(), details.current_time.clone());
        socket.set_timeout(details.timeout);
        connection.complete_io(&mut socket)?;
        let buffers = LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        Ok(Some(Secured { buffers, stream: StreamOwned::new(connection, socket) }))
    }
}

pub(super) struct Secured {
    buffers: LazyBuffers,
    stream: StreamOwned<ClientConnection, TransportAdapter>,
}

impl std::fmt::Debug for Secured {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("TLS")
    }
}

impl Transport for Secured {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        Ok(self.stream.write_all(&self.buffers.output()[..amount])?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        let count = match self.stream.read(self.buffers.input_append_buf()) {
            // Many BMCs close without TLS's farewell. HTTP and JSON both show what is cut short.
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => 0,
            count => count?,
        };
        self.buffers.input_appended(count);
        Ok(count > 0)
    }

    /// No connection is used twice: a BMC drops idle ones, and an action must not be sent again on a guess.
    fn is_open(&mut self) -> bool {
        false
    }

    fn is_tls(&self) -> bool {
        true
    }
}
