//! Opens an installer file, and tells what is in it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::error::Result;
use super::frame::{Frame, Reader};
use super::index::Index;
use super::locate;
use super::part::{Part, payload_digest};
use super::seal::{SEAL_BYTES, Seal};
use super::source::{self, Source};

/// Told of each further run of packed bytes that is done. It is called from several threads.
pub type Progress<'a> = &'a (dyn Fn(u64) + Sync);

/// An open installer file.
pub struct Archive {
    pub(super) source: Arc<dyn Source>,
    pub(super) seal: Seal,
    pub(super) index: Index,
    pub(super) shared: OnceLock<BTreeMap<String, String>>,
}

impl Archive {
    /// Opens a file, reading only its seal and index.
    pub fn open(path: &Path) -> Result<Self> {
        Self::from_source(source::open(path)?)
    }

    /// Opens whatever `source` holds, reading only its seal and index.
    pub fn from_source(source: Arc<dyn Source>) -> Result<Self> {
        let seal = Seal::read(&*source)?;
        let sections = seal.statement.sections()?;
        locate::check_size(sections.index.range.end + SEAL_BYTES as u64, source.size())?;
        let index = Index::parse(&sections.index.read(&*source)?, sections)?;
        Ok(Self { source, seal, index, shared: OnceLock::new() })
    }

    /// The file's bytes, unchecked.
    pub fn source(&self) -> Arc<dyn Source> {
        self.source.clone()
    }

    pub(crate) fn file(&self) -> Option<&std::fs::File> {
        self.source.file()
    }

    /// That file, if it has no name and is this user's own.
    pub(crate) fn working_copy(&self) -> Option<&std::fs::File> {
        use std::os::unix::fs::MetadataExt;
        let is_ours = |meta: std::fs::Metadata| meta.nlink() == 0 && meta.uid() == rustix::process::geteuid().as_raw();
        self.file().filter(|file| file.metadata().is_ok_and(is_ours))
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
    pub fn stub(&self) -> Result<Vec<u8>> {
        self.index.sections.stub.read(&*self.source)
    }

    /// Every frame in the order of the file. The last ends the tar and belongs to no part.
    pub(crate) fn frames(&self) -> &[Frame] {
        &self.index.frames
    }

    /// Buffers for one thread to read frames with.
    pub(super) fn reader(&self) -> Reader<'_> {
        Reader::new(&*self.source, self.parts())
    }

    /// One of [`Self::frames`] as it lies in the file, checked.
    pub(crate) fn read_packed(&self, frame: &Frame) -> Result<Vec<u8>> {
        Ok(self.reader().load(frame)?.packed.to_vec())
    }

    /// The run of the tar that one of [`Self::frames`] holds, checked.
    pub(crate) fn read_frame(&self, frame: &Frame) -> Result<Vec<u8>> {
        Ok(self.reader().load(frame)?.decompress()?.to_vec())
    }
}

impl fmt::Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Archive").field("digest", &self.digest()).finish_non_exhaustive()
    }
}
