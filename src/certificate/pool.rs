//! The certificates and keys in the files that a site gives, whatever their form and order.

use anyhow::{Context, Result, anyhow, bail, ensure};
use cms::content_info::ContentInfo;
use cms::signed_data::SignedData;
use p12_keystore::Pkcs12Archive;
use p12_keystore::error::Error as Pkcs12Error;
use pkcs8_encrypted::EncryptedPrivateKeyInfoRef;
use pkcs8_encrypted::der::{Decode, Encode};

use super::key::Key;

const FORMS: &str = "give certificates and keys as PEM, DER, PKCS#7 or PKCS#12";

#[derive(Default)]
pub(crate) struct Pool {
    /// Each in DER.
    pub(super) certificates: Vec<Vec<u8>>,
    pub(super) keys: Vec<Key>,
}

impl Pool {
    /// Adds what a file holds. `password_name` is the name under which the site gives `password`.
    pub fn add(&mut self, file: &[u8], password: &str, password_name: &str) -> Result<()> {
        let locked = match password {
            "" => format!("it needs a password; give that with --set-file {password_name}=PATH"),
            _ => format!("{password_name} is not its password"),
        };
        let (text, ..) = encoding_rs::UTF_8.decode(file);
        let begun = text.matches("-----BEGIN ").count();
        if begun == 0 {
            return if self.add_der(file, password, &locked)? {
                Ok(())
            } else {
                self.add_pkcs12(file, password, &locked)
            };
        }
        ensure!(
            !text.contains("Proc-Type: 4,ENCRYPTED"),
            "its key is encrypted in OpenSSL's old way; convert it with `openssl pkcs8 -topk8 -in OLD -out NEW`"
        );
        // A blank line would be taken for the end of a block's headers.
        let lines = Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty()));
        let blocks = pem::parse_many(lines.join("\n")).ok().filter(|blocks| blocks.len() == begun);
        let blocks = blocks.context("one of its PEM blocks is damaged or cut short; copy the file again")?;
        let mut any = false;
        for block in &blocks {
            // The content decides, since Windows labels PKCS#7 as CERTIFICATE.
            let (added, label) = (self.add_der(block.contents(), password, &locked)?, block.tag());
            let matters = ["CERTIFICATE", "PRIVATE KEY", "PKCS7"].iter().any(|kind| label.ends_with(kind));
            ensure!(added || !matters, "its {label:?} block cannot be read; {FORMS}");
            any |= added;
        }
        ensure!(any, "it holds a {:?}, and no certificate or private key", blocks[0].tag());
        Ok(())
    }

    /// Says whether `der` was a certificate, a list of them, or a key.
    fn add_der(&mut self, der: &[u8], password: &str, locked: &str) -> Result<bool> {
        if let Ok((rest, _)) = x509_parser::parse_x509_certificate(der) {
            // What follows is OpenSSL's trust settings, or the next certificate.
            self.certificates.push(der[..der.len() - rest.len()].to_vec());
            self.add_der(rest, password, locked)?;
        } else if let Some(key) = Key::parse(der) {
            self.keys.push(key?);
        } else if let Ok(encrypted) = EncryptedPrivateKeyInfoRef::from_der(der) {
            let key = encrypted.decrypt(password).ok().and_then(|plain| Key::parse(plain.as_bytes()));
            self.keys.push(key.with_context(|| locked.to_owned())??);
        } else if let Ok(list) = ContentInfo::from_der(der).and_then(|it| it.content.decode_as::<SignedData>()) {
            for certificate in list.certificates.iter().flat_map(|set| set.0.iter()) {
                self.add_der(&certificate.to_der()?, password, locked)?;
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn add_pkcs12(&mut self, file: &[u8], password: &str, locked: &str) -> Result<()> {
        let archive = match Pkcs12Archive::from_pkcs12(file, password) {
            Ok(archive) => archive,
            Err(Pkcs12Error::MacError(_) | Pkcs12Error::Pkcs5Error(_) | Pkcs12Error::UnpadError) => bail!("{locked}"),
            Err(Pkcs12Error::DerError(_)) => bail!("it holds no certificate or key that Knarr can read; {FORMS}"),
            Err(error) => bail!("Knarr cannot read this PKCS#12 file ({error}); convert it with `openssl pkcs12`"),
        };
        self.certificates.extend(archive.certs.iter().map(|bag| bag.cert.as_der().to_vec()));
        for bag in &archive.keys {
            self.keys.push(Key::parse(bag.key.as_der()).ok_or_else(|| anyhow!("its private key is damaged"))??);
        }
        Ok(())
    }
}
