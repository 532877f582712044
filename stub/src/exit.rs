//! The exit codes. All but `FAILED` promise that nothing was changed.

use knarr::internal::lifecycle::{Failed, Refused};
use knarr::internal::trust::PolicyError;

/// A failure after the first change, or an unhealthy site.
pub const FAILED: u8 = 1;
/// Bad usage or input.
pub const BAD_INPUT: u8 = 2;
/// The file is damaged, or its signers are not trusted.
pub const UNVERIFIED: u8 = 3;
/// Preflight refused.
pub const REFUSED: u8 = 4;

/// The code of a site command that failed with `error`.
pub(crate) fn code(error: &anyhow::Error) -> u8 {
    let unverified = |cause: &(dyn std::error::Error + 'static)| {
        cause.downcast_ref().is_some_and(knarr::archive::Error::is_damage)
            || cause.is::<knarr::trust::Error>()
            || cause.downcast_ref().is_some_and(PolicyError::is_refusal)
    };
    match error {
        error if error.is::<Failed>() => FAILED,
        error if error.chain().any(unverified) || error.is::<knarr::internal::transit::DataLoss>() => UNVERIFIED,
        error if error.is::<Refused>() => REFUSED,
        _ => BAD_INPUT,
    }
}
