//! The exit codes. All but `FAILED` promise that nothing was changed.

use knarr::internal::lifecycle::{Failed, Refused};
use knarr::internal::trust::PolicyError;
use rustix::io::Errno;

/// A failure after the first change, a medium that cannot be read, or an unhealthy site.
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
            || cause.is::<knarr::internal::trust::Unproven>()
            || cause.downcast_ref().is_some_and(PolicyError::is_refusal)
    };
    match error {
        error if error.is::<Failed>() || is_read_error(error) => FAILED,
        error
            if causes(error).any(unverified)
                || error.is::<knarr::internal::transit::DataLoss>()
                || error.is::<knarr::internal::backup::Damaged>() =>
        {
            UNVERIFIED
        }
        error if error.is::<Refused>() => REFUSED,
        _ => BAD_INPUT,
    }
}

/// Whether a medium failed, which is no fault of the command or of the file.
pub fn is_read_error(error: &anyhow::Error) -> bool {
    causes(error).any(|cause| {
        matches!(cause.downcast_ref(), Some(knarr::archive::Error::Read { .. }))
            || cause.downcast_ref().and_then(Errno::from_io_error) == Some(Errno::IO)
    })
}

/// With those that a reader has had to pass on as errors of I/O.
fn causes(error: &anyhow::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    error.chain().flat_map(|cause| {
        let inner = cause.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref);
        std::iter::once(cause).chain(inner.map(|inner| inner as &dyn std::error::Error))
    })
}
