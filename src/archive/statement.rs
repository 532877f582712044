//! The signed lines of a seal.

use std::collections::BTreeSet;

use super::error::{Error, Result};
use super::source::Pinned;
use super::{hex_digest, limits};

/// The format that this release writes and reads.
pub(super) const FORMAT: &str = "1";
/// What `required-features` may name. This release writes all of them.
pub(super) const FEATURES: [&str; 2] = ["tar", "zstd"];

/// What a signer vouches for: `key: value` lines that name the release and pin every byte before the seal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    text: String,
}

/// Where the statement says things are.
pub(super) struct Sections {
    pub stub: Pinned,
    pub index: Pinned,
    pub body: Pinned,
}

impl Statement {
    /// Reads the lines between the markers. Keys that this release does not know are kept.
    pub fn parse(text: &str) -> Result<Self> {
        let bad = |reason: String| Err(Error::BadSeal(reason));
        let mut keys = BTreeSet::new();
        for (line, number) in text.split_inclusive('\n').zip(1..) {
            match line.strip_suffix('\n').and_then(|line| line.split_once(": ")) {
                Some((key, value)) if is_key(key) && is_value(value) => {
                    if !keys.insert(key) {
                        return bad(format!("the statement gives `{key}` twice"));
                    }
                }
                _ => return bad(format!("line {number} of the statement is not `key: value` in printable ASCII")),
            }
        }
        match ["format", "name", "version", "stub-bytes", "body-sha256"].iter().find(|key| !keys.contains(*key)) {
            Some(key) => bad(format!("the statement lacks `{key}`")),
            None => Ok(Self { text: text.to_owned() }),
        }
    }

    /// Exactly the bytes that are signed.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The value of a key.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(": "))
    }

    /// The product's name.
    pub fn name(&self) -> &str {
        self.get("name").unwrap_or_default()
    }

    /// The release's version.
    pub fn version(&self) -> &str {
        self.get("version").unwrap_or_default()
    }

    /// What the stub runs on, such as `x86_64-linux`.
    pub fn target(&self) -> &str {
        self.get("target").unwrap_or_default()
    }

    pub(super) fn sections(&self) -> Result<Sections> {
        if let Some(format) = self.get("format").filter(|format| *format != FORMAT) {
            return Err(Error::Unsupported(format!("format {format}")));
        }
        let mut required = self.get("required-features").unwrap_or_default().split_whitespace();
        if let Some(feature) = required.find(|feature| !FEATURES.contains(feature)) {
            return Err(Error::Unsupported(format!("the feature `{feature}`")));
        }
        let (stub, start, length) = (self.size("stub-bytes")?, self.size("index-offset")?, self.size("index-bytes")?);
        limits::check("the stub's size in bytes", stub, limits::STUB_BYTES)?;
        limits::check("the index's size in bytes", length, limits::INDEX_BYTES)?;
        let pin = |what, range, key| Ok(Pinned { what, range, sha256: self.read(key, hex_digest::parse)? });
        Ok(Sections {
            stub: pin("the stub", 0..stub, "stub-sha256")?,
            index: pin("the index", start..start + length, "index-sha256")?,
            body: pin("the body", 0..start + length, "body-sha256")?,
        })
    }

    fn size(&self, key: &str) -> Result<u64> {
        self.read(key, |text| text.parse().ok().filter(|size: &u64| *size < 1 << 62 && size.to_string() == text))
    }

    fn read<T>(&self, key: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T> {
        self.get(key).and_then(parse).ok_or_else(|| Error::BadSeal(format!("the statement has no valid `{key}`")))
    }
}

fn is_key(key: &str) -> bool {
    key.starts_with(|c: char| c.is_ascii_lowercase())
        && key.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

pub(super) fn is_value(value: &str) -> bool {
    !value.is_empty() && value.trim() == value && value.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}
