//! What one pass writes: the frames of all that has changed, and the index.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;

use super::folder::{self, INDEX};
use super::index::{self, Place, Record};
use super::segments::FrameWriter;
use crate::backup::Compressor;
use crate::dir::{Dir, Stamp};
use crate::fsx;

/// A longer entry is kept in pieces, so that a change to it costs only those that differ.
const PIECE_BYTES: usize = 1 << 20;
/// A smaller file is always compressed, and a smaller piece is not worth ending a frame for.
pub(super) const LARGE_BYTES: u64 = 256 << 10;
/// More than the frames that wait to be compressed or written, and so do not show on the disk yet.
pub(super) const MOST_UNWRITTEN: u64 = 64 << 20;
const NEW_INDEX: &str = "new-index";

#[derive(Debug, thiserror::Error)]
#[error("cannot write the snapshot")]
pub(super) struct SpoolError(#[source] io::Error);

#[derive(Clone, Copy)]
pub(super) struct NewEntry<'a> {
    pub name: &'a Path,
    pub stamp: Option<Stamp>,
    /// Whether its pieces get digests, by which one pass leaves out those that the pass before has too.
    pub compares: bool,
}

/// Entries must come in the order of their names.
pub(super) struct Store {
    pass: u64,
    earlier: Option<index::Reader>,
    index: index::Writer,
    frames: Compressor<FrameWriter>,
    /// How much has gone into `frames`.
    written: u64,
    piece: Vec<u8>,
}

impl Store {
    pub fn begin(spool: &Dir) -> Result<Self> {
        let pass = (0..).take_while(|pass| folder::segment(spool.path(), *pass, 0).exists()).count() as u64;
        let index = spool.path().join(INDEX);
        Ok(Self {
            pass,
            earlier: index.exists().then(|| index::Reader::open(&index)).transpose()?,
            index: index::Writer::create(&spool.path().join(NEW_INDEX))?,
            frames: Compressor::new(FrameWriter::create(spool, pass)?),
            written: 0,
            piece: Vec::new(),
        })
    }

    /// Waits until all that was added has taken its room.
    pub fn flush(&mut self) -> Result<(), SpoolError> {
        self.frames.flush().map_err(SpoolError)
    }

    pub fn finish(mut self, spool: &Dir) -> Result<()> {
        self.frames.flush()?;
        self.index.finish()?;
        fsx::remove(&spool.path().join(INDEX))?;
        spool.rename(NEW_INDEX, spool, INDEX)
    }

    /// What the pass before has of the start of an entry.
    pub fn earlier(&mut self, name: &Path) -> Result<Option<&Record>, SpoolError> {
        Ok(self.earlier.as_mut().map(|index| index.seek(name)).transpose().map_err(SpoolError)?.flatten())
    }

    /// Leaves an entry as the pass before has it.
    pub fn keep(&mut self, name: &Path) -> Result<(), SpoolError> {
        while let Some(record) = self.take_earlier(name).map_err(SpoolError)? {
            self.index.add(name, &record).map_err(SpoolError)?;
        }
        Ok(())
    }

    /// Something else will come here in the tar. This lets the frames on both sides of it be used as they are.
    pub fn leave_gap(&mut self) -> Result<(), SpoolError> {
        self.frames.end_frame().map_err(SpoolError)
    }

    /// Notes a file that has a copy of its own.
    pub fn add_copy(&mut self, name: &Path, stamp: Option<Stamp>) -> Result<(), SpoolError> {
        self.leave_gap()?;
        self.index.add(name, &Record { place: Place::Copy, stamp }).map_err(SpoolError)
    }

    /// Compresses the entry that `pack` writes. If that fails, the spool has nothing of the entry.
    pub fn add(&mut self, entry: NewEntry, pack: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        self.piece.clear();
        let start = self.index.length;
        let mut pieces = Pieces { store: self, entry, failure: None };
        let packed = pack(&mut pieces);
        pieces.failure.map_or(Ok(()), |failure| Err(SpoolError(failure)))?;
        if packed.is_ok() { self.end_piece(entry) } else { self.index.truncate(start) }.map_err(SpoolError)?;
        packed
    }

    fn take_earlier(&mut self, name: &Path) -> io::Result<Option<Record>> {
        Ok(self.earlier.as_mut().map(|index| index.take(name)).transpose()?.flatten())
    }

    fn end_piece(&mut self, NewEntry { name, stamp, compares }: NewEntry) -> io::Result<()> {
        if self.piece.is_empty() {
            return Ok(());
        }
        let digest = compares.then(|| blake3::hash(&self.piece));
        let place = match self.take_earlier(name)?.map(|record| record.place) {
            Some(place @ Place::Frames { digest: same, .. }) if compares && same == digest => {
                if self.piece.len() as u64 >= LARGE_BYTES {
                    self.frames.end_frame()?;
                }
                place
            }
            _ => {
                self.frames.write_all(&self.piece)?;
                let range = self.written..self.written + self.piece.len() as u64;
                self.written = range.end;
                Place::Frames { pass: self.pass, range, digest }
            }
        };
        self.piece.clear();
        self.index.add(name, &Record { place, stamp })
    }
}

/// Cuts one entry into pieces.
struct Pieces<'a> {
    store: &'a mut Store,
    entry: NewEntry<'a>,
    /// It must not be taken for a fault of the file that is being read.
    failure: Option<io::Error>,
}

impl Write for Pieces<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.store.piece.len() == PIECE_BYTES
            && let Err(failure) = self.store.end_piece(self.entry)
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
