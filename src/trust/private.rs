//! OpenSSH's private key files.
//!
//! `ssh-key` reads these too, but refuses the one P-256 key in 512 whose secret number is a byte shorter than usual.

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::*;
use ssh_encoding::{Decode, Encode, Reader};
use ssh_key::private::KeypairData;
use ssh_key::public::KeyData;
use ssh_key::{Algorithm, Cipher, HashAlg, Kdf, PrivateKey};

use super::convert;
use super::signature::check_algorithm;

const MAGIC: &[u8; 15] = b"openssh-key-v1\0";
const P256_BYTES: usize = 32;

struct KeyFile {
    cipher: Cipher,
    kdf: Kdf,
    public: KeyData,
    secret: Vec<u8>,
    tag: Option<[u8; 16]>,
}

impl Decode for KeyFile {
    type Error = ssh_key::Error;

    fn decode(reader: &mut impl Reader) -> ssh_key::Result<Self> {
        let known = reader.read(&mut [0; MAGIC.len()])? == MAGIC;
        let (cipher, kdf, keys) = (Cipher::decode(reader)?, Kdf::decode(reader)?, u32::decode(reader)?);
        if !known || keys != 1 {
            return Err(ssh_key::Error::FormatEncoding);
        }
        let (public, secret) = (reader.read_prefixed(KeyData::decode)?, Vec::<u8>::decode(reader)?);
        let mut tag = cipher.has_tag().then_some([0; 16]);
        if let Some(tag) = &mut tag {
            reader.read(tag)?;
        }
        Ok(Self { cipher, kdf, public, secret, tag })
    }
}

/// The fingerprint of the private key in `text`. It takes no passphrase, since the public half is stored in the clear.
pub fn fingerprint(text: &str) -> Option<String> {
    let public = match openssh_file(text) {
        Some(file) => file.ok()?.public,
        None => convert::private_key(text).ok()?.public_key().key_data().clone(),
    };
    Some(public.fingerprint(HashAlg::Sha256).to_string())
}

/// `None` if the text has no key in OpenSSH's format. Its lines may be indented, or of any length.
fn openssh_file(text: &str) -> Option<Result<KeyFile>> {
    let (_, rest) = text.split_once("-----BEGIN OPENSSH PRIVATE KEY-----")?;
    let body: String = rest.split('-').next()?.split_whitespace().collect();
    let file = BASE64_STANDARD.decode(body).ok().and_then(|bytes| KeyFile::decode(&mut bytes.as_slice()).ok());
    Some(file.context("it is not a whole private key in OpenSSH's format; copy it again"))
}

pub fn parse(text: &str, passphrase: impl FnOnce() -> Result<String>) -> Result<PrivateKey> {
    let text = crate::text::clean(text);
    let Some(mut file) = openssh_file(&text).transpose()? else { return convert::private_key(&text) };
    check_algorithm(&file.public.algorithm()).map_err(anyhow::Error::msg)?;
    if !matches!(file.public.algorithm(), Algorithm::Ed25519 | Algorithm::Ecdsa { .. }) {
        bail!("the key is on a FIDO token: load it with ssh-add, and name its .pub file instead");
    }
    if file.cipher.is_some() {
        let (key, iv) = file.kdf.derive_key_and_iv(file.cipher, passphrase()?).context("the passphrase is wrong")?;
        let opened = file.cipher.decrypt(&key, &iv, &mut file.secret, file.tag).is_ok();
        // The secret part begins with the same random number twice.
        ensure!(opened && file.secret.get(..4) == file.secret.get(4..8), "the passphrase is wrong");
    }
    let key = secret_part(file.secret.get(8..).unwrap_or_default(), file.public.is_ecdsa());
    key.ok().filter(|key| *key.public_key().key_data() == file.public).context("the key is damaged")
}

fn secret_part(mut bytes: &[u8], p256: bool) -> ssh_key::Result<PrivateKey> {
    let pair = if p256 {
        let mut widened = Vec::new();
        KeyData::decode(&mut bytes)?.encode(&mut widened)?;
        let number = Vec::<u8>::decode(&mut bytes)?;
        [vec![0; P256_BYTES.saturating_sub(number.len())], number].concat().encode(&mut widened)?;
        KeypairData::decode(&mut widened.as_slice())?
    } else {
        KeypairData::decode(&mut bytes)?
    };
    PrivateKey::new(pair, String::from_utf8_lossy(&Vec::<u8>::decode(&mut bytes)?))
}
