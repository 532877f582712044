//! Getting a disk's content to a writer.

use std::io::Write;
use std::ops::Range;
use std::sync::{Mutex, mpsc};

use anyhow::{Context, Result};

use super::writer::{Encoder, GRAIN, Writer, runs};
use crate::system;

/// How much of a disk one thread takes at a time.
const CHUNK: usize = 4 << 20;
/// Each holds up to three chunks and a frame.
const MOST_THREADS: usize = 4;

/// A disk as its guest sees it.
pub trait Content: Sync {
    fn size(&self) -> u64;

    /// Whether a range is known to be zeros without reading it.
    fn is_empty(&self, range: Range<u64>) -> bool;

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()>;
}

/// Whole grains, as a writer takes them.
struct Chunk {
    first: u64,
    bytes: Vec<u8>,
    /// Each piece's first grain within the chunk, and its place in `bytes`.
    pieces: Vec<(usize, Range<usize>)>,
}

impl Chunk {
    fn new(offset: u64, mut bytes: Vec<u8>, encoder: Option<Encoder>, compresses: bool) -> Result<Self> {
        bytes.resize(bytes.len().next_multiple_of(GRAIN), 0);
        let (first, runs) = (offset / GRAIN as u64, runs(&bytes));
        let Some(encode) = encoder else {
            return Ok(Self { first, bytes, pieces: runs.into_iter().map(|run| (run.start / GRAIN, run)).collect() });
        };
        let mut chunk = Self { first, bytes: Vec::new(), pieces: Vec::new() };
        for start in runs.into_iter().flat_map(|run| run.step_by(GRAIN)) {
            let before = chunk.bytes.len();
            chunk.bytes.extend(encode(&bytes[start..][..GRAIN], compresses)?);
            chunk.pieces.push((start / GRAIN, before..chunk.bytes.len()));
        }
        Ok(chunk)
    }

    fn write(&self, writer: &mut dyn Writer) -> Result<()> {
        self.pieces
            .iter()
            .try_for_each(|(grain, piece)| writer.put(self.first + *grain as u64, &self.bytes[piece.clone()]))
    }
}

/// Reads and encodes on several threads. `progress` adds up to the size of the disk.
pub fn copy(content: &dyn Content, writer: &mut dyn Writer, progress: &dyn Fn(u64)) -> Result<()> {
    let all = (0..content.size()).step_by(CHUNK).map(|start| start..content.size().min(start + CHUNK as u64));
    let (empty, ranges): (Vec<_>, Vec<_>) = all.partition(|range| content.is_empty(range.clone()));
    progress(empty.iter().map(|range| range.end - range.start).sum());
    // A thread may have to wait for a frame that another is reading.
    let (threads, encoder) = ((system::cores() + 1).min(MOST_THREADS), writer.encoder());
    // Fresh memory would cost as much as filling it.
    let spare = Mutex::new(Vec::new());
    let spare = || spare.lock().expect("no panic under this lock");
    let read = |range: &Range<u64>| {
        let mut bytes: Vec<u8> = spare().pop().unwrap_or_default();
        bytes.resize((range.end - range.start) as usize, 0);
        content.read_at(range.start, &mut bytes)?;
        Chunk::new(range.start, bytes, encoder, true)
    };
    std::thread::scope(|scope| {
        let start = |thread: usize| {
            let ((sender, receiver), own) = (mpsc::sync_channel(1), ranges.iter().skip(thread).step_by(threads));
            scope.spawn(move || own.into_iter().all(|range| sender.send(read(range)).is_ok()));
            receiver
        };
        let receivers = Vec::from_iter((0..threads).map(start));
        for (range, receiver) in ranges.iter().zip(receivers.iter().cycle()) {
            let chunk = receiver.recv().context("a thread has ended")??;
            chunk.write(writer)?;
            spare().push(chunk.bytes);
            progress(range.end - range.start);
        }
        writer.finish()
    })
}

/// Writes a disk from bytes that come in order, and that are compressed already.
pub struct Stream<'a> {
    writer: &'a mut dyn Writer,
    offset: u64,
    pending: Vec<u8>,
}

impl<'a> Stream<'a> {
    pub fn new(writer: &'a mut dyn Writer) -> Self {
        Self { writer, offset: 0, pending: Vec::with_capacity(CHUNK) }
    }

    fn pass_on(&mut self) -> Result<()> {
        let mut chunk = Chunk::new(self.offset, std::mem::take(&mut self.pending), self.writer.encoder(), false)?;
        chunk.write(self.writer)?;
        chunk.bytes.clear();
        (self.offset, self.pending) = (self.offset + CHUNK as u64, chunk.bytes);
        Ok(())
    }

    /// The rest of the disk is zeros.
    pub fn finish(mut self) -> Result<()> {
        self.pass_on().and_then(|()| self.writer.finish())
    }
}

impl Write for Stream<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let count = bytes.len().min(CHUNK - self.pending.len());
        self.pending.extend_from_slice(&bytes[..count]);
        if self.pending.len() == CHUNK {
            self.pass_on().map_err(std::io::Error::other)?;
        }
        Ok(count)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
