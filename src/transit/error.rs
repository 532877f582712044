//! Why what arrived cannot be used.

/// What arrived is not what was sent, and cannot be made so.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DataLoss(pub(super) String);

/// Why a file that was to be a patch is none. Its start may be what is damaged.
pub fn not_a_patch(file: &std::path::Path) -> DataLoss {
    DataLoss(format!("{} is not a patch that `knarr diff` made, or its start is damaged", file.display()))
}

pub(super) fn malformed_patch() -> DataLoss {
    DataLoss(
        "the patch is malformed: `knarr diff` did not make it like this, so ask its publisher for another".to_owned(),
    )
}
