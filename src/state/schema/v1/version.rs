//! A version in `state.json`, where release 1 reads only semantic versions.
//!
//! Any other is stored as a semantic version with its first three numbers, and with its own text as the build metadata:
//! `v1.2-rc1` as `1.2.0+written.v1.2-2Drc1`. Unlike a new key, that survives when release 1 writes the state again.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Deserializer, Serializer};

const MARK: &str = "+written.";
/// As in a URL, but with `-` in place of `%`.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.');

/// Whether release 1 can read this version as it is.
pub(super) fn is_semantic(version: &str) -> bool {
    semver::Version::parse(version).is_ok()
}

pub(super) fn serialize<S: Serializer>(version: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&encode(version))
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(decode(semver::Version::deserialize(deserializer)?.to_string()))
}

fn encode(version: &str) -> String {
    if is_semantic(version) {
        return version.to_owned();
    }
    let digit = |c: char| c.is_ascii_digit();
    let dotted = version.trim_start_matches(|c| !digit(c)).split(|c| !digit(c) && c != '.').next().unwrap_or_default();
    let number = |at| dotted.split('.').nth(at).and_then(|digits| digits.parse::<u64>().ok()).unwrap_or(0);
    let numbers = [0, 1, 2].map(|at| number(at).to_string()).join(".");
    format!("{numbers}{MARK}{}", utf8_percent_encode(version, ESCAPED).to_string().replace('%', "-"))
}

fn decode(stored: String) -> String {
    let unescape = |text: &str| percent_decode_str(&text.replace('-', "%")).decode_utf8_lossy().into_owned();
    let written = stored.split_once(MARK).map(|(_, text)| unescape(text));
    written.filter(|written| encode(written) == stored).unwrap_or(stored)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_version_is_stored_as_a_semantic_one_and_comes_back_as_written() {
        assert_eq!(encode("v1.2-rc1"), "1.2.0+written.v1.2-2Drc1");
        for semantic in ["1.2.3", "1.0.0-rc.1+5", "1.0.0+written.by.us"] {
            assert_eq!([encode(semantic), decode(semantic.to_owned())], [semantic; 2]);
        }
        for written in ["25.08.1", "1.2.3.4", "9.6p1", "1:2.4~rc1-1+b2", "1.8.0_392", "99999999999999999999999", "R1"] {
            assert!(is_semantic(&encode(written)), "{written}");
            assert_eq!(decode(encode(written)), written);
        }
    }
}
