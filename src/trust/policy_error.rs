//! Why a file is not trusted, or a key cannot be used.

/// A file whose signers do not satisfy the site's policy, or a mistake in the keys given.
#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    /// The statement has no signature.
    #[error("the file is not signed: have it signed with `knarr sign FILE --key KEY`")]
    Unsigned,
    /// No key is pinned and none was given.
    #[error(
        "no key is trusted here yet. The file is signed by {}: confirm that with the vendor, then pass the vendor's \
         key or fingerprint with --trust",
        signers.join(", ")
    )]
    NoKeys {
        /// The fingerprints of the signers.
        signers: Vec<String>,
    },
    /// None of the expected keys signed.
    #[error(
        "the signer is not trusted: the file is signed by {}, not by {}. If the vendor confirms a new key, pass it \
         with --trust",
        signers.join(", "),
        expected.join(" or ")
    )]
    Untrusted {
        /// The fingerprints of the signers.
        signers: Vec<String>,
        /// The fingerprints of the keys given, or else of those pinned.
        expected: Vec<String>,
    },
    /// The file would pass but for a key that the site has revoked.
    #[error(
        "the file is signed by {fingerprint}, which is revoked on this site: get a copy signed with a current key \
         (`trust list` shows them)"
    )]
    Revoked {
        /// The revoked key.
        fingerprint: String,
    },
    /// Too few distinct trusted keys signed.
    #[error(
        "the threshold is {needed} distinct trusted keys, but only {found} signed: have the others sign with \
         `knarr sign`, and pass their keys with --trust"
    )]
    BelowThreshold {
        /// How many signed.
        found: usize,
        /// How many must.
        needed: usize,
    },
    /// The threshold would be zero, or more than the number of keys.
    #[error(
        "a threshold of {threshold} with {keys} trusted key(s) cannot work: it must be from 1 to the number of keys. \
         Add a key or change the threshold first"
    )]
    Threshold {
        /// The threshold that would result.
        threshold: usize,
        /// The number of keys that would result.
        keys: usize,
    },
    /// A key file cannot be read.
    #[error("cannot read the key file {path} (give a .pub file, an allowed_signers file or a SHA256: fingerprint)")]
    Unreadable {
        /// The file.
        path: String,
        /// The system's reason.
        source: std::io::Error,
    },
    /// A key or fingerprint is malformed, or of a kind that Knarr does not take.
    #[error("{origin}: {reason}")]
    BadKey {
        /// The file and line, or the text itself.
        origin: String,
        /// What is wrong with it.
        reason: String,
    },
}

impl PolicyError {
    /// Whether the file failed verification (exit code 3), as opposed to a mistake in the input (exit code 2).
    pub fn is_refusal(&self) -> bool {
        !matches!(self, Self::Threshold { .. } | Self::Unreadable { .. } | Self::BadKey { .. })
    }

    pub(super) fn bad_key(origin: impl ToString, reason: impl ToString) -> Self {
        Self::BadKey { origin: origin.to_string(), reason: reason.to_string() }
    }
}
