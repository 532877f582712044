//! Keys in the forms of other tools than OpenSSH: RFC 4716, and OpenSSL's PEM.

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::*;
use pkcs8::{AssociatedOid, ObjectIdentifier, PrivateKeyInfo, SubjectPublicKeyInfoRef};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivateKeyDer, SubjectPublicKeyInfoDer};
use ssh_key::private::{EcdsaKeypair, Ed25519Keypair, Ed25519PrivateKey, KeypairData};
use ssh_key::public::{EcdsaPublicKey, Ed25519PublicKey, KeyData};
use ssh_key::{PrivateKey, PublicKey};

const ED25519: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.101.112");
const P256: ObjectIdentifier = p256::NistP256::OID;
const OTHER_KIND: &str = "it is not an Ed25519 or ECDSA P-256 key; `knarr keygen` makes one";

/// Rewrites each public key that is an RFC 4716 or PEM block as OpenSSH's one line. All lines keep their numbers.
pub fn openssh_lines(text: &str) -> Result<String> {
    // RFC 4716 also allows lines that end in CR alone.
    let text = crate::text::clean(text).replace('\r', "\n");
    let (mut out, mut lines) = (String::new(), text.lines());
    while let Some(line) = lines.next() {
        let convert = match line.trim() {
            line if line.starts_with("---- BEGIN SSH2 PUBLIC KEY ----") => from_rfc4716,
            "-----BEGIN PUBLIC KEY-----" => from_spki,
            "-----BEGIN RSA PUBLIC KEY-----" => bail!(OTHER_KIND),
            _ => {
                out.extend([line, "\n"]);
                continue;
            }
        };
        let block: Vec<_> = lines.by_ref().map(str::trim).take_while(|line| !line.starts_with("----")).collect();
        out += &convert(&block)?.to_openssh()?;
        out += &"\n".repeat(block.len() + 2);
    }
    Ok(out)
}

fn from_rfc4716(block: &[&str]) -> Result<PublicKey> {
    let unfolded = block.join("\n").replace("\\\n", "");
    let (headers, body): (Vec<&str>, Vec<&str>) = unfolded.lines().partition(|line| line.contains(':'));
    let key = BASE64_STANDARD.decode(body.concat()).ok().and_then(|bytes| PublicKey::from_bytes(&bytes).ok());
    let mut key = key.context("its SSH2 public key is cut short or changed; copy it again")?;
    let mut headers = headers.iter().filter_map(|header| header.split_once(':'));
    if let Some((_, comment)) = headers.find(|(name, _)| name.eq_ignore_ascii_case("Comment")) {
        key.set_comment(comment.trim().trim_matches('"'));
    }
    Ok(key)
}

fn from_spki(block: &[&str]) -> Result<PublicKey> {
    const BROKEN: &str = "its PEM public key is cut short or changed; copy it again";
    let pem = format!("-----BEGIN PUBLIC KEY-----\n{}\n-----END PUBLIC KEY-----\n", block.join("\n"));
    let der = SubjectPublicKeyInfoDer::from_pem_slice(pem.as_bytes()).ok().context(BROKEN)?;
    let info = SubjectPublicKeyInfoRef::try_from(der.as_ref()).ok().context(BROKEN)?;
    let point = info.subject_public_key.raw_bytes();
    let key = match info.algorithm.oids().ok() {
        Some((ED25519, _)) => KeyData::Ed25519(Ed25519PublicKey::try_from(point).context(BROKEN)?),
        Some((_, Some(P256))) => {
            // OpenSSH knows a point only uncompressed.
            let point = p256::PublicKey::from_sec1_bytes(point).ok().context(BROKEN)?;
            KeyData::Ecdsa(EcdsaPublicKey::NistP256(point.into()))
        }
        _ => bail!(OTHER_KIND),
    };
    Ok(key.into())
}

/// A private key in PKCS #8 or SEC 1 form.
pub fn private_key(text: &str) -> Result<PrivateKey> {
    const PUTTY: &str = "it is in PuTTY's format; `puttygen KEY.ppk -O private-openssh-new -o KEY` converts it";
    ensure!(!text.starts_with("PuTTY-User-Key-File-"), PUTTY);
    ensure!(
        !text.contains("BEGIN ENCRYPTED PRIVATE KEY") && !text.contains("Proc-Type: 4,ENCRYPTED"),
        "it is a PEM key with a passphrase; pass it as `--key <(openssl pkey -in KEY)`"
    );
    let der = PrivateKeyDer::from_pem_slice(text.as_bytes()).ok();
    let pair = match der.context("it is not a private key in OpenSSH's format or in PEM")? {
        PrivateKeyDer::Sec1(key) => from_sec1(key.secret_sec1_der()),
        PrivateKeyDer::Pkcs8(key) => from_pkcs8(key.secret_pkcs8_der()),
        _ => None,
    };
    Ok(PrivateKey::new(pair.context(OTHER_KIND)?, "")?)
}

fn from_pkcs8(der: &[u8]) -> Option<KeypairData> {
    let info = PrivateKeyInfo::try_from(der).ok()?;
    match info.algorithm.oids().ok()? {
        (ED25519, _) => {
            // The seed is an octet string of 32 bytes.
            let seed = Ed25519PrivateKey::try_from(info.private_key.strip_prefix(&[4, 32])?).ok()?;
            Some(Ed25519Keypair::from(seed).into())
        }
        (_, Some(P256)) => from_sec1(info.private_key),
        _ => None,
    }
}

fn from_sec1(der: &[u8]) -> Option<KeypairData> {
    let secret = p256::SecretKey::from_sec1_der(der).ok()?;
    Some(EcdsaKeypair::NistP256 { public: secret.public_key().into(), private: secret.into() }.into())
}
