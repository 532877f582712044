//! Putting a site's own certificate together: its key, and its issuers up to a root.

use std::collections::VecDeque;

use anyhow::{Context, Result, bail, ensure};
use x509_parser::oid_registry::OID_PKCS1_RSASSAPSS;
use x509_parser::prelude::{ParsedExtension, X509Certificate, X509Error, X509Version};

use super::pool::Pool;

/// What a server needs, each in PEM.
pub(crate) struct Chain {
    /// The server's certificate and then the intermediate ones, in the order in which TLS sends them.
    pub cert: String,
    /// Unencrypted PKCS#8.
    pub key: String,
    /// The root.
    pub ca: String,
}

type Parsed<'a> = (&'a [u8], X509Certificate<'a>);

impl Chain {
    /// What `given` lacks may be in `held`, which is what the site has now, and a root may be one of the host's.
    /// `name` is that of the value.
    pub fn assemble(name: &str, given: &Pool, held: &Pool) -> Result<Self> {
        let certificates = parse(given.certificates.iter().map(|der| &**der));
        ensure!(!certificates.is_empty(), "no certificate was given; add --set-file {name}.cert=PATH");
        let keys = if given.keys.is_empty() { &held.keys } else { &given.keys };
        let pairs = certificates.iter().filter_map(|parsed| {
            Some((parsed, keys.iter().find(|key| key.public == *parsed.1.public_key().subject_public_key.data)?))
        });
        let Some((leaf, key)) = pairs.max_by_key(|((_, it), _)| (!it.is_ca(), it.validity().not_after)) else {
            let subject = certificates.iter().min_by_key(|(_, it)| it.is_ca()).map(|(_, it)| it.subject().to_string());
            let subject = subject.unwrap_or_default();
            match (given.keys.is_empty(), keys.is_empty()) {
                (false, _) => {
                    bail!("the key does not match the certificate of {subject:?}, nor any other that was given")
                }
                (true, true) => bail!("the certificate of {subject:?} has no key; add --set-file {name}.key=PATH"),
                (true, false) => bail!(
                    "the certificate of {subject:?} is not for the key that Knarr holds; add its key with --set-file \
                     {name}.key=PATH, or have the output of `certificate request` signed"
                ),
            }
        };
        let usage = leaf.1.extended_key_usage().ok().flatten();
        ensure!(
            usage.is_none_or(|usage| usage.value.server_auth || usage.value.any),
            "the certificate is not for a server; ask for one with the extended key usage serverAuth"
        );

        let host = rustls_native_certs::load_native_certs().certs;
        let others = held.certificates.iter().map(|der| &**der).chain(host.iter().map(|der| &**der));
        let issuers = [certificates.clone(), parse(others)].concat();
        let path = path_to_root(leaf, &issuers).map_err(|last| {
            anyhow::anyhow!(
                "the chain is incomplete: it lacks the certificate of the authority {:?}, which signed {:?}; add the \
                 intermediate and root certificates with --set-file {name}.ca=PATH",
                last.issuer().to_string(),
                last.subject().to_string()
            )
        })?;
        let (root, sent) = path.split_last().context("the chain is empty")?;
        let sent = if sent.is_empty() { &path } else { sent };
        Ok(Self {
            cert: sent.iter().map(|(der, _)| encode("CERTIFICATE", der)).collect(),
            key: encode("PRIVATE KEY", &key.pkcs8),
            ca: encode("CERTIFICATE", root.0),
        })
    }
}

/// Those that last longest come first, so that a renewed authority is preferred to its expired twin.
fn parse<'a>(all: impl Iterator<Item = &'a [u8]>) -> Vec<Parsed<'a>> {
    let mut all = Vec::from_iter(all.filter_map(|der| Some((der, x509_parser::parse_x509_certificate(der).ok()?.1))));
    all.sort_by_key(|(_, it)| std::cmp::Reverse(it.validity().not_after));
    all
}

/// The shortest path, from the leaf on. Where there is none, the furthest certificate that was reached.
fn path_to_root<'a, 'b>(
    leaf: &'a Parsed<'b>,
    issuers: &'a [Parsed<'b>],
) -> Result<Vec<&'a Parsed<'b>>, &'a X509Certificate<'b>> {
    // Certificates of version 1 cannot say that they are authorities.
    let mut unused = Vec::from_iter(issuers.iter().filter(|(_, it)| it.is_ca() || it.version() == X509Version::V1));
    let (mut paths, mut last) = (VecDeque::from([vec![leaf]]), &leaf.1);
    while let Some(path) = paths.pop_front() {
        last = &path[path.len() - 1].1;
        if signed(last, last) {
            return Ok(path);
        }
        let next = unused.extract_if(.., |(_, issuer)| signed(issuer, last));
        paths.extend(next.map(|issuer| [&path[..], &[issuer]].concat()));
    }
    Err(last)
}

/// The check is against mix-ups, and clients make their own. So where ring cannot tell, as with P-521 or most lengths
/// of a PSS salt, the names and key identifiers decide.
fn signed(issuer: &X509Certificate, certificate: &X509Certificate) -> bool {
    if !issuer.subject().to_string().eq_ignore_ascii_case(&certificate.issuer().to_string()) {
        return false;
    }
    let is_pss = certificate.signature_algorithm.algorithm == OID_PKCS1_RSASSAPSS;
    match certificate.verify_signature(Some(issuer.public_key())) {
        Ok(()) => true,
        Err(error) if is_pss || error == X509Error::SignatureUnsupportedAlgorithm => {
            let has = issuer.iter_extensions().find_map(|it| match it.parsed_extension() {
                ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0),
                _ => None,
            });
            let wants = certificate.iter_extensions().find_map(|it| match it.parsed_extension() {
                ParsedExtension::AuthorityKeyIdentifier(authority) => Some(authority.key_identifier.as_ref()?.0),
                _ => None,
            });
            has.zip(wants).is_none_or(|(has, wants)| has == wants)
        }
        Err(_) => false,
    }
}

fn encode(label: &str, der: &[u8]) -> String {
    pem::encode_config(&pem::Pem::new(label, der), pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
}
