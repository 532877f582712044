//! `SSHSIG` signatures over a statement.

use serde::{Deserialize, Serialize};
use ssh_encoding::pem::PemLabel;
use ssh_encoding::{Encode, EncodePem, Writer};
use ssh_key::{Algorithm, EcdsaCurve, HashAlg, LineEnding, PublicKey, Signature, SshSig};

use super::error::{Error, Result};

/// What `ssh-keygen -Y` takes as `-n`. It keeps a signature made for another purpose from counting here.
pub const NAMESPACE: &str = "knarr";

/// The flags and counter that a FIDO token adds to a signature.
const TOKEN_TRAILER: usize = 5;

/// A key that has signed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Signer {
    /// `SHA256:...`, as `ssh-keygen -l` prints it.
    pub fingerprint: String,
    /// OpenSSH's name for the key type, such as `ssh-ed25519`.
    pub algorithm: String,
    /// The key as a line of a `.pub` file, without a comment.
    pub public_key: String,
}

impl Signer {
    pub(super) fn of(key: &PublicKey) -> Self {
        Self {
            fingerprint: key.fingerprint(HashAlg::Sha256).to_string(),
            algorithm: key.algorithm().to_string(),
            public_key: PublicKey::from(key.key_data().clone()).to_string(),
        }
    }
}

/// Checks every armored signature over `statement`, and returns the distinct signers in order.
///
/// One bad signature is an error even beside good ones, and so is one that is not written exactly as `ssh-keygen`
/// writes it: no byte of a signature can change unnoticed. No signatures give no signers.
pub fn signers(statement: &str, signatures: &[String]) -> Result<Vec<Signer>> {
    let mut found = Vec::new();
    for (number, armored) in (1..).zip(signatures) {
        let signer = check(statement, armored).map_err(|reason| Error::BadSignature { number, reason })?;
        if !found.contains(&signer) {
            found.push(signer);
        }
    }
    Ok(found)
}

fn check(statement: &str, armored: &str) -> Result<Signer, String> {
    let malformed = |error: ssh_key::Error| format!("it is not an SSH signature ({error})");
    let parsed = SshSig::from_pem(armored).map_err(malformed)?;
    let key = PublicKey::from(parsed.public_key().clone());
    check_algorithm(&key.algorithm())?;
    if parsed.namespace() != NAMESPACE {
        return Err(format!("its namespace is {:?}, not {NAMESPACE:?}", parsed.namespace()));
    }
    let canonical = encode(&key, parsed.hash_alg(), parsed.signature()).map_err(malformed)?;
    if parsed.algorithm() != key.algorithm() || canonical.trim_end() != armored.strip_suffix('\n').unwrap_or(armored) {
        return Err("it is not written as ssh-keygen writes it".to_owned());
    }
    key.verify(NAMESPACE, statement.as_bytes(), &parsed).map_err(|_| "it does not match the statement")?;
    Ok(Signer::of(&key))
}

/// Refuses a key type whose signatures a site could not check.
pub fn check_algorithm(algorithm: &Algorithm) -> Result<(), String> {
    match algorithm {
        Algorithm::Ed25519
        | Algorithm::Ecdsa { curve: EcdsaCurve::NistP256 }
        | Algorithm::SkEd25519
        | Algorithm::SkEcdsaSha2NistP256 => Ok(()),
        other => Err(format!("Knarr takes Ed25519 and ECDSA P-256 keys, not {:?}", other.as_str())),
    }
}

/// The bytes that a key signs for `statement`.
pub fn signed_data(statement: &str) -> ssh_key::Result<Vec<u8>> {
    SshSig::signed_data(NAMESPACE, HashAlg::Sha512, statement.as_bytes())
}

/// Wraps a key's raw signature over [`signed_data`].
pub fn armor(key: &PublicKey, signature: &Signature) -> ssh_key::Result<String> {
    encode(key, HashAlg::Sha512, signature)
}

/// The one encoding of a signature. `SshSig`'s own keeps the unsigned version field as it found it, and misplaces
/// the trailer of an ECDSA token.
fn encode(key: &PublicKey, hash: HashAlg, signature: &Signature) -> ssh_key::Result<String> {
    let token = matches!(signature.algorithm(), Algorithm::SkEd25519 | Algorithm::SkEcdsaSha2NistP256);
    let bytes = signature.as_bytes();
    let (value, trailer) = bytes.split_at(bytes.len().saturating_sub(if token { TOKEN_TRAILER } else { 0 }));
    let mut inner = Vec::new();
    signature.algorithm().encode(&mut inner)?;
    value.encode(&mut inner)?;
    inner.extend(trailer);

    let mut blob = b"SSHSIG".to_vec();
    SshSig::VERSION.encode(&mut blob)?;
    for field in [&key.to_bytes()?, NAMESPACE.as_bytes(), b"", hash.as_str().as_bytes(), &inner] {
        field.encode(&mut blob)?;
    }
    Ok(Blob(blob).encode_pem_string(LineEnding::LF)?)
}

struct Blob(Vec<u8>);

impl PemLabel for Blob {
    const PEM_LABEL: &'static str = SshSig::PEM_LABEL;
}

impl Encode for Blob {
    fn encoded_len(&self) -> ssh_encoding::Result<usize> {
        Ok(self.0.len())
    }

    fn encode(&self, writer: &mut impl Writer) -> ssh_encoding::Result<()> {
        writer.write(&self.0)
    }
}
