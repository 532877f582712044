//! Packs, opens, verifies, plucks from and unfolds an installer file.
//!
//! A file is a stub, zstd frames that together are one tar, an index and a [`Seal`]; `docs/format.md` has every byte.
//! The seal's statement pins the index and the index pins each frame. A frame is read into private memory and hashed
//! before it is decompressed, so a file that changes after a check still cannot deliver a changed byte.
//!
//! Nothing here looks at who signed: pass [`Statement::text`] and [`Seal::signatures`] to
//! [`trust::signers`](crate::trust::signers) first.

mod buffer;
mod digest;
#[allow(missing_docs)]
pub(crate) mod entry;
mod error;
pub(crate) mod frame;
mod header;
mod hex_digest;
mod index;
pub(crate) mod limits;
mod locate;
mod open;
pub(crate) mod pack;
mod part;
mod pluck;
mod seal;
pub(crate) mod shared;
pub(crate) mod source;
mod statement;
pub(crate) mod stored_file;
pub(crate) mod thread_pool;
mod unfold;
mod validator;
mod verify;
mod walk;

pub use error::Error;
pub(crate) use frame::{Compressor, Frame};
pub use open::{Archive, Progress};
pub use pack::{PackOptions, Packer};
pub use part::Part;
pub(crate) use part::{SBOM_PART, payload_digest};
pub use seal::{SEAL_BYTES, Seal};
pub use source::Source;
pub(crate) use source::open as open_source;
pub use statement::Statement;
pub(crate) use stored_file::StoredFile;
pub(crate) use unfold::{AsRelease, Earlier};
