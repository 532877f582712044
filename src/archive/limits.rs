//! What a file may hold. The packer does not write past these limits, and the reader refuses a file that is past one.

use super::error::{Error, Result};

/// Bytes of the stub.
pub const STUB_BYTES: u64 = 256 << 20;
/// Bytes of the index: enough for more than 1 TiB of tar.
pub const INDEX_BYTES: u64 = 32 << 20;
/// Bytes of tar in one frame.
pub const FRAME_BYTES: u64 = 32 << 20;
/// Parts in a file.
pub const PARTS: u64 = 10_000;
/// Files, folders and links in all parts together.
pub const ENTRIES: u64 = 5_000_000;
/// Names in one path within a part.
pub const DEPTH: usize = 100;
/// Bytes of one name in a path.
pub const NAME_BYTES: usize = 255;
/// Bytes of a path within a part, and of a link's target.
pub const PATH_BYTES: usize = 4095;
/// The length of one file, holes included.
pub const FILE_BYTES: u64 = 1 << 44;
/// Runs of data in one sparse file. The packer joins the closest runs of a file that has more.
pub const EXTENTS: usize = 65_536;
/// The length of a file that [`Archive::pluck`](super::Archive::pluck) returns.
pub const PLUCK_BYTES: u64 = 1 << 30;

pub(super) fn check(what: &'static str, found: u64, limit: u64) -> Result<()> {
    if found > limit { Err(Error::PastLimit { what, found, limit }) } else { Ok(()) }
}
