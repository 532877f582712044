//! Encrypting a backup with age.
#![expect(deprecated, reason = "age prefers post-quantum keys, but sites have the older kinds")]

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};

use age::secrecy::SecretString;
use age::stream::StreamReader;
use age::{DecryptError, Decryptor, Encryptor, Identity, IdentityFile, Recipient};
use anyhow::{Context, Result, anyhow, bail, ensure};

use super::error::Damaged;
use crate::text;

pub(super) fn is_encrypted(head: &[u8]) -> bool {
    head.starts_with(b"age-encryption.org/")
}

/// Those who can open a backup. With none, it is not encrypted.
#[derive(Default)]
pub struct Recipients(Vec<Box<dyn Recipient>>);

impl Recipients {
    /// Each argument is a public key, or a file with one on each line.
    pub fn parse(arguments: &[String]) -> Result<Self> {
        let mut all = Vec::new();
        for argument in arguments {
            let is_key = ["age1", "ssh-", "ecdsa-", "sk-"].iter().any(|start| argument.starts_with(start));
            let is_file = !is_key || Path::new(argument).exists();
            let lines = if is_file { text::read(argument.as_ref())? } else { argument.clone() };
            let keys = lines.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
            let keys: Option<Vec<_>> = keys.map(recipient).collect();
            all.extend(keys.filter(|keys| !keys.is_empty()).with_context(|| {
                format!("--to {argument}: give the public key of age, or an SSH one of the kind Ed25519 or RSA")
            })?);
        }
        let all = Self(all);
        // Some kinds cannot be mixed.
        all.encryptor().map(|_| all)
    }

    fn encryptor(&self) -> Result<Option<Encryptor>> {
        let encryptor = (!self.0.is_empty()).then(|| Encryptor::with_recipients(self.0.iter().map(|it| &**it)));
        encryptor.transpose().context("--to")
    }

    /// Has `write` write to `out`, through the encryption if there is any.
    pub fn wrap<T>(
        &self,
        out: &mut (dyn Write + Send),
        write: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>,
    ) -> Result<T> {
        let Some(encryptor) = self.encryptor()? else { return write(out) };
        let mut encrypted = encryptor.wrap_output(out)?;
        let written = write(&mut encrypted)?;
        Ok(encrypted.finish().map(|_| written)?)
    }
}

fn recipient(key: &str) -> Option<Box<dyn Recipient>> {
    fn of_kind<T: Recipient + std::str::FromStr + 'static>(key: &str) -> Option<Box<dyn Recipient>> {
        Some(Box::new(key.parse::<T>().ok()?))
    }
    of_kind::<age::x25519::Recipient>(key)
        .or_else(|| of_kind::<age::pq::Recipient>(key))
        .or_else(|| of_kind::<age::ssh::Recipient>(key))
}

/// The files of private keys.
#[derive(Clone)]
pub struct Identities {
    pub files: Vec<PathBuf>,
    /// Gets the passphrase of an SSH key.
    pub passphrase: fn(&str) -> Option<String>,
}

impl Default for Identities {
    fn default() -> Self {
        Self { files: Vec::new(), passphrase: |_| None }
    }
}

impl Identities {
    pub(super) fn decrypt(&self, file: File) -> Result<StreamReader<BufReader<File>>> {
        ensure!(!self.files.is_empty(), "the backup is encrypted: name the private key with --identity FILE");
        let mut keys = Vec::new();
        for path in &self.files {
            keys.extend(self.read(path).with_context(|| format!("--identity {}", path.display()))?);
        }
        match Decryptor::new_buffered(BufReader::new(file)).and_then(|it| it.decrypt(keys.iter().map(|key| &**key))) {
            Ok(reader) => Ok(reader),
            Err(DecryptError::NoMatchingKeys) => bail!("the backup is encrypted for another key than --identity names"),
            Err(DecryptError::KeyDecryptionFailed) => {
                bail!("the key needs its passphrase: give it at a terminal, or in KNARR_PASSPHRASE")
            }
            Err(error) => Err(anyhow!(error).context(Damaged("damaged or cut short"))),
        }
    }

    fn read(&self, path: &Path) -> Result<Vec<Box<dyn Identity>>> {
        let (text, wrong) =
            (text::read(path)?, "give the private key of age, or an SSH one of the kind Ed25519 or RSA");
        if let Ok(file) = IdentityFile::from_buffer(text.as_bytes()) {
            return Ok(file.into_identities()?.into_iter().map(|key| key as Box<dyn Identity>).collect());
        }
        let text = format!("{}\n", text.trim());
        match age::ssh::Identity::from_buffer(text.as_bytes(), Some(path.display().to_string())) {
            Ok(age::ssh::Identity::Unsupported(_)) | Err(_) => bail!(wrong),
            Ok(key) => Ok(vec![Box::new(key.with_callbacks(self.clone()))]),
        }
    }
}

impl age::Callbacks for Identities {
    fn display_message(&self, _: &str) {}

    fn confirm(&self, _: &str, _: &str, _: Option<&str>) -> Option<bool> {
        None
    }

    fn request_public_string(&self, _: &str) -> Option<String> {
        None
    }

    fn request_passphrase(&self, question: &str) -> Option<SecretString> {
        Some((self.passphrase)(question).unwrap_or_default().into())
    }
}
