//! A 32-byte digest as text. It serves `#[serde(with = "hex_digest")]`.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};

/// Reads 64 lowercase hex digits.
pub(super) fn parse(text: &str) -> Option<[u8; 32]> {
    hex::FromHex::from_hex(text).ok().filter(|_| !text.contains(char::is_uppercase))
}

pub(super) fn serialize<S: Serializer>(digest: &[u8; 32], to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&hex::encode(digest))
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<[u8; 32], D::Error> {
    parse(<&str>::deserialize(from)?).ok_or_else(|| D::Error::custom("not a digest"))
}
