//! What one pass writes: the frames of all that has changed, and the index.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use fs_err::File;

use super::folder::{self, INDEX};
use super::frame_file::FrameFile;
use super::index::{self, Place};
use crate::backup::Compressor;
use crate::dir::Dir;
use crate::fsx;

/// A longer entry is kept in pieces, so that a change to it costs only those that differ.
const PIECE_BYTES: usize = 1 << 20;
const NEW_INDEX: &str = "new-index";

#[derive(Debug, thiserror::Error)]
#[error("cannot write the snapshot")]
pub(super) struct SpoolError(#[source] io::Error);

/// Entries must come in the order of their names.
pub(super) struct Store {
    pass: u64,
    earlier: Option<index::Reader>,
    index: BufWriter<File>,
    frames: Compressor<FrameFile>,
    /// How much has gone into `frames`.
    written: u64,
    piece: Vec<u8>,
}

impl Store {
    pub fn begin(spool: &Dir) -> Result<Self> {
        let pass = (0..).take_while(|number| folder::frames(spool, *number).exists()).count() as u64;
        let index = spool.path().join(INDEX);
        Ok(Self {
            pass,
            earlier: index.exists().then(|| index::Reader::open(&index)).transpose()?,
            index: BufWriter::new(File::create(spool.path().join(NEW_INDEX))?),
            frames: Compressor::new(FrameFile::new(File::create(folder::frames(spool, pass))?)?),
            written: 0,
            piece: Vec::new(),
        })
    }

    pub fn finish(mut self, spool: &Dir) -> Result<()> {
        self.frames.flush()?;
        self.index.flush()?;
        fsx::remove(&spool.path().join(INDEX))?;
        spool.rename(NEW_INDEX, spool, INDEX)
    }

    /// Where the pass before has put the start of an entry.
    pub fn earlier_place(&mut self, name: &Path) -> Result<Option<&Place>, SpoolError> {
        Ok(self.earlier.as_mut().map(|index| index.seek(name)).transpose().map_err(SpoolError)?.flatten())
    }

    /// Leaves an entry as the pass before has it.
    pub fn keep(&mut self, name: &Path) -> Result<(), SpoolError> {
        while let Some(place) = self.take_earlier(name).map_err(SpoolError)? {
            index::write(&mut self.index, name, &place).map_err(SpoolError)?;
        }
        Ok(())
    }

    /// Notes a file that has a copy of its own.
    pub fn add_copy(&mut self, name: &Path) -> Result<(), SpoolError> {
        // So the frames on both sides of it can be used as they are.
        self.frames.end_frame().and_then(|()| index::write(&mut self.index, name, &Place::Copy)).map_err(SpoolError)
    }

    /// Compresses the entry that `pack` writes. With `compares`, it leaves out the pieces that the pass before has too.
    pub fn add(&mut self, name: &Path, compares: bool, pack: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        self.piece.clear();
        let mut pieces = Pieces { store: self, name, compares, failure: None };
        let packed = pack(&mut pieces);
        pieces.failure.map_or(packed, |failure| Err(SpoolError(failure).into()))?;
        Ok(self.end_piece(name, compares).map_err(SpoolError)?)
    }

    fn take_earlier(&mut self, name: &Path) -> io::Result<Option<Place>> {
        Ok(self.earlier.as_mut().map(|index| index.take(name)).transpose()?.flatten())
    }

    fn end_piece(&mut self, name: &Path, compares: bool) -> io::Result<()> {
        if self.piece.is_empty() {
            return Ok(());
        }
        let digest = compares.then(|| blake3::hash(&self.piece));
        let place = match self.take_earlier(name)? {
            Some(place @ Place::Frames { digest: same, .. }) if compares && same == digest => place,
            _ => {
                self.frames.write_all(&self.piece)?;
                let range = self.written..self.written + self.piece.len() as u64;
                self.written = range.end;
                Place::Frames { pass: self.pass, range, digest }
            }
        };
        self.piece.clear();
        index::write(&mut self.index, name, &place)
    }
}

/// Cuts one entry into pieces.
struct Pieces<'a> {
    store: &'a mut Store,
    name: &'a Path,
    compares: bool,
    /// It must not be taken for a fault of the file that is being read.
    failure: Option<io::Error>,
}

impl Write for Pieces<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.store.piece.len() == PIECE_BYTES
            && let Err(failure) = self.store.end_piece(self.name, self.compares)
        {
            return Err(self.failure.insert(failure).kind().into());
        }
        let count = bytes.len().min(PIECE_BYTES - self.store.piece.len());
        self.store.piece.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
