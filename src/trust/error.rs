//! Why a signature is not accepted.

/// The result of a decision about trust.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refused file, or a mistake in the keys given.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A signature is malformed, or is not over this statement.
    #[error("signature {number} is bad: {reason}. The file was damaged or altered: get another copy")]
    BadSignature {
        /// Its place among the signatures, from 1.
        number: usize,
        /// What is wrong with it.
        reason: String,
    },
}
