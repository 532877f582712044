//! The failure that has an exit code of its own.

#[derive(Debug, thiserror::Error)]
#[error("the backup is {0}; take another copy of it")]
pub struct Damaged(pub(super) &'static str);
