//! The last 16,384 bytes of a file: the statement and its signatures.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::error::{Error, Result};
use super::statement::Statement;
use super::{frame, limits};

/// The size of every seal.
pub const SEAL_BYTES: usize = 16_384;

const BEGIN: &str = "\n-----BEGIN KNARR STATEMENT-----\n";
pub(super) const END: &str = "-----END KNARR STATEMENT-----\n";
const BEGIN_SIGNATURE: &str = "-----BEGIN SSH SIGNATURE-----\n";
const END_SIGNATURE: &str = "-----END SSH SIGNATURE-----";

/// A statement and the signatures over it. Its form never changes, and each seal has one spelling in bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seal {
    /// What is signed.
    pub statement: Statement,
    /// Armored SSHSIG blocks, each with its final newline. An unsigned file has none.
    pub signatures: Vec<String>,
}

impl Seal {
    /// Reads exactly [`SEAL_BYTES`] bytes.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let bad = |reason: &str| Error::BadSeal(reason.to_owned());
        let text = bytes.strip_prefix(&opening()[..]).ok_or_else(|| bad("it does not start as a seal does"))?;
        let text = str::from_utf8(text).map_err(|_| bad("it is not text"))?;
        let (statement, rest) = text.split_once(END).ok_or_else(|| bad("the statement has no end"))?;
        let blocks = rest.split_inclusive(END_SIGNATURE).filter(|block| block.ends_with(END_SIGNATURE));
        let seal =
            Self { statement: Statement::parse(statement)?, signatures: blocks.map(armor).collect::<Result<_>>()? };
        if seal.to_bytes()? != bytes {
            return Err(bad("it holds something other than signatures and newlines after the statement"));
        }
        Ok(seal)
    }

    /// The [`SEAL_BYTES`] bytes that end a file. Fails if a signature is not SSHSIG, or if they do not all fit.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = opening();
        bytes.extend([self.statement.text(), END].concat().bytes());
        for signature in &self.signatures {
            bytes.extend(armor(signature)?.bytes());
        }
        limits::check("the size of the seal with its signatures", bytes.len() as u64, SEAL_BYTES as u64)?;
        bytes.resize(SEAL_BYTES, b'\n');
        Ok(bytes)
    }
}

/// The bytes with which every seal starts.
pub(super) fn opening() -> Vec<u8> {
    [&frame::skippable_header(SEAL_BYTES - 8)[..], BEGIN.as_bytes()].concat()
}

/// Spells a signature as `ssh-keygen` does.
fn armor(block: &str) -> Result<String> {
    let block = crate::text::clean(block);
    let inside = block.trim().strip_prefix(BEGIN_SIGNATURE).and_then(|rest| rest.strip_suffix(END_SIGNATURE));
    let encoded: String = inside.unwrap_or_default().split_whitespace().collect();
    // A signature does not cover its own version number, so a change to it has to be caught here.
    if !BASE64_STANDARD.decode(&encoded).is_ok_and(|blob| blob.starts_with(b"SSHSIG\0\0\0\x01")) {
        return Err(Error::BadSeal("a signature is not an armored SSHSIG block".to_owned()));
    }
    let lines: Vec<_> = encoded.as_bytes().chunks(70).map(String::from_utf8_lossy).collect();
    Ok(format!("{BEGIN_SIGNATURE}{}\n{END_SIGNATURE}\n", lines.join("\n")))
}
