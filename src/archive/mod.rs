//! Packs, opens, verifies, plucks from and unfolds an installer file.
//!
//! A file is a stub, zstd frames that together are one tar, an index and a [`Seal`]; `docs/format.md` has every byte.
//! The seal's statement pins the index and the index pins each frame. A frame is read into private memory and hashed
//! before it is decompressed, so a file that changes after a check still cannot deliver a changed byte.
//!
//! Nothing here looks at who signed: pass [`Statement::text`] and [`Seal::signatures`] to
//! [`trust::signers`](crate::trust::signers) first.

mod buffer;
pub(crate) mod crew;
mod digest;
#[allow(missing_docs)]
pub(crate) mod entry;
mod error;
#[allow(missing_docs)]
pub(crate) mod frame;
mod header;
mod index;
mod ledger;
#[allow(missing_docs)]
pub(crate) mod limits;
mod locate;
pub(crate) mod pack;
mod pluck;
pub(crate) mod seal;
#[allow(missing_docs)]
pub(crate) mod source;
mod statement;
mod unfold;
mod verify;
mod walk;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::sha256::Sha256;

pub(crate) use entry::{Entry, Extent, Kind};
pub use error::Error;
pub(crate) use frame::{Compressor, Frame};
use index::Index;
pub use index::Part;
pub use pack::{PackOptions, Packer};
pub(crate) use seal::SEAL_BYTES;
pub use seal::Seal;
pub(crate) use source::{Source, open as open_source};
pub use statement::Statement;

/// Told of each further run of packed bytes that is done. It is called from several threads.
pub type Progress<'a> = &'a (dyn Fn(u64) + Sync);

/// The part that describes the other parts and the stub.
pub(crate) const SBOM_PART: &str = "sbom.cdx.json";

type Result<T, E = Error> = std::result::Result<T, E>;

/// An open installer file.
pub struct Archive {
    source: Arc<dyn Source>,
    seal: Seal,
    index: Index,
}

impl Archive {
    /// Opens a file, reading only its seal and index.
    pub fn open(path: &Path) -> Result<Self> {
        Self::from_source(source::open(path)?)
    }

    /// Opens whatever `source` holds, reading only its seal and index.
    #[doc(hidden)]
    pub fn from_source(source: Arc<dyn Source>) -> Result<Self> {
        let seal = Seal::read(&*source)?;
        let layout = seal.statement.layout()?;
        locate::check_size(layout.index.range.end + SEAL_BYTES as u64, source.size())?;
        let index = Index::parse(&layout.index.read(&*source)?, layout)?;
        Ok(Self { source, seal, index })
    }

    /// The file's bytes, unchecked.
    #[doc(hidden)]
    pub fn source(&self) -> Arc<dyn Source> {
        self.source.clone()
    }

    /// The statement and its signatures.
    pub fn seal(&self) -> &Seal {
        &self.seal
    }

    /// The stated SHA-256 of every byte before the seal, in hex.
    pub fn digest(&self) -> &str {
        self.seal.statement.get("body-sha256").unwrap_or_default()
    }

    /// A SHA-256 of the parts' names and content, in hex. Compression and times do not affect it, nor does the stub, and
    /// so it leaves out `sbom.cdx.json`, which describes the stub.
    #[doc(hidden)]
    pub fn payload_digest(&self) -> String {
        payload_digest(self.parts())
    }

    /// The parts, in the order in which they are stored.
    pub fn parts(&self) -> &[Part] {
        &self.index.parts
    }

    /// The part with exactly this name.
    pub fn part(&self, name: &str) -> Option<&Part> {
        self.parts().iter().find(|part| part.name == name)
    }

    /// The executable at the front of the file, checked.
    #[doc(hidden)]
    pub fn stub(&self) -> Result<Vec<u8>> {
        self.index.layout.stub.read(&*self.source)
    }

    /// Every frame in the order of the file. The last ends the tar and belongs to no part.
    #[doc(hidden)]
    pub fn frames(&self) -> &[Frame] {
        &self.index.frames
    }

    /// One of [`Self::frames`] as it lies in the file, checked.
    pub(crate) fn read_packed(&self, frame: &Frame) -> Result<Vec<u8>> {
        Ok(frame::Reader::new(self).load(frame)?.packed.to_vec())
    }

    /// The run of the tar that one of [`Self::frames`] holds, checked.
    #[doc(hidden)]
    pub fn read_frame(&self, frame: &Frame) -> Result<Vec<u8>> {
        Ok(frame::Reader::new(self).load(frame)?.expand()?.to_vec())
    }
}

pub(crate) fn payload_digest(parts: &[Part]) -> String {
    let content = parts.iter().filter(|part| part.name != SBOM_PART);
    let mut lines: Vec<_> = content.map(|part| format!("{} {}\n", part.name, part.digest)).collect();
    lines.sort();
    hex::encode(Sha256::digest(lines.concat()))
}

impl fmt::Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Archive").field("digest", &self.digest()).finish_non_exhaustive()
    }
}
