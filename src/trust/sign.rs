//! Making signatures.

use anyhow::Result;
use ssh_key::rand_core::OsRng;
use ssh_key::{Algorithm, HashAlg, LineEnding, PrivateKey};

use super::private;
use super::signature::{NAMESPACE, Signer, armor};

/// Something that holds a key: a file, an agent, a signing service.
pub trait Sign {
    /// An armored `SSHSIG` signature over `statement`, in the namespace `knarr`.
    fn sign(&self, statement: &str) -> Result<String>;
}

/// A private key in memory.
#[derive(Debug)]
pub struct SigningKey(PrivateKey);

impl SigningKey {
    /// A new Ed25519 key.
    pub fn generate(comment: &str) -> Result<Self> {
        let mut key = PrivateKey::random(&mut OsRng, Algorithm::Ed25519)?;
        key.set_comment(comment);
        Ok(Self(key))
    }

    /// Parses a private key in OpenSSH's format, or in PEM with no passphrase. `passphrase` is called only if the key
    /// is protected.
    pub fn from_openssh(text: &str, passphrase: impl FnOnce() -> Result<String>) -> Result<Self> {
        private::parse(text, passphrase).map(Self)
    }

    /// The text of the private key's file, protected by `passphrase` unless that is empty.
    pub fn to_openssh(&self, passphrase: &str) -> Result<String> {
        let key = if passphrase.is_empty() { self.0.clone() } else { self.0.encrypt(&mut OsRng, passphrase)? };
        Ok(key.to_openssh(LineEnding::LF)?.to_string())
    }

    /// The line of the key's `.pub` file, without a newline.
    pub fn public_line(&self) -> String {
        self.0.public_key().to_string()
    }

    /// Who this key's signatures are by.
    pub fn signer(&self) -> Signer {
        Signer::of(self.0.public_key())
    }
}

impl Sign for SigningKey {
    fn sign(&self, statement: &str) -> Result<String> {
        let signed = self.0.sign(NAMESPACE, HashAlg::Sha512, statement.as_bytes())?;
        Ok(armor(self.0.public_key(), signed.signature())?)
    }
}
