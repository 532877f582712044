//! A part's digest. It is made of pieces, so that all cores can work on it whatever the size of the frames.

use sha2::{Digest, Sha256};

use super::{Entry, header};

/// A file's data is hashed in pieces of this size, and a frame ends inside a file only between two of them.
pub(super) const PIECE_BYTES: usize = 256 << 10;

/// Adds one frame's share of an entry to `leaves`, which the part's digest is the SHA-256 of.
pub(super) fn add(leaves: &mut Vec<u8>, starting: Option<&Entry>, data: &[u8]) {
    if let Some(entry) = starting {
        let mut neutral = Vec::new();
        header::write(&mut neutral, ".", entry, 0);
        leaves.extend_from_slice(&Sha256::digest(neutral));
    }
    for piece in data.chunks(PIECE_BYTES) {
        leaves.extend_from_slice(&Sha256::digest(piece));
    }
}

/// Reads 64 lowercase hex digits.
pub(super) fn from_hex(text: &str) -> Option<[u8; 32]> {
    hex::FromHex::from_hex(text).ok().filter(|_| !text.contains(char::is_uppercase))
}

pub(super) mod as_hex {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(digest: &[u8; 32], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&hex::encode(digest))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<[u8; 32], D::Error> {
        super::from_hex(<&str>::deserialize(from)?).ok_or_else(|| D::Error::custom("not a SHA-256"))
    }
}
