//! Turning bytes into frames, each behind its record.

use std::cell::RefCell;
use std::io::{self, Write};

use super::frame::{CONTENT_BYTES, Frame, Record};
use crate::pipeline::Pipeline;

/// It makes up for the time that the snapshot takes.
const LEVEL: i32 = 1;

/// Takes frames in their order.
pub trait FrameSink {
    fn add(&mut self, frame: Frame) -> io::Result<()>;

    /// Waits until all are written.
    fn finish(&mut self) -> io::Result<()>;
}

impl<W: Write> FrameSink for W {
    fn add(&mut self, Frame { record, packed }: Frame) -> io::Result<()> {
        self.write_all(&record.to_bytes())?;
        self.write_all(&packed)
    }

    fn finish(&mut self) -> io::Result<()> {
        self.flush()
    }
}

/// A frame, and the empty buffer that its content was in.
type Compressed = io::Result<(Frame, Vec<u8>)>;

/// Its records have no section yet. Flushing it ends the frame, and waits until all are written.
pub struct Compressor<W> {
    pub(super) out: W,
    pending: Vec<u8>,
    frames: Pipeline<Compressed>,
    /// The buffers of frames that are written. Fresh pages would cost a third as much as compressing.
    spare: Vec<Vec<u8>>,
}

thread_local! {
    static CONTEXT: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
}

impl<W: FrameSink> Compressor<W> {
    pub fn new(out: W) -> Self {
        Self { out, pending: Vec::new(), frames: Pipeline::in_background(), spare: Vec::new() }
    }

    /// What is written next starts a frame.
    pub fn end_frame(&mut self) -> io::Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        self.make_room()?;
        let mut content = std::mem::replace(&mut self.pending, self.spare.pop().unwrap_or_default());
        self.frames.push(move || {
            let packed =
                CONTEXT.with_borrow_mut(|it| it.set_compression_level(LEVEL).and_then(|()| it.compress(&content)))?;
            let (packed_bytes, bytes) = (packed.len() as u32, content.len() as u32);
            let record = Record { section: 0, packed_bytes, bytes, digest: blake3::hash(&packed) };
            content.clear();
            Ok((Frame { record, packed }, content))
        });
        Ok(())
    }

    /// Adds a frame that was made earlier.
    pub fn add_frame(&mut self, frame: Frame) -> io::Result<()> {
        self.end_frame()?;
        self.make_room()?;
        self.frames.push_result(Ok((frame, Vec::new())));
        Ok(())
    }

    /// Writes the frames that are ready, and waits for one if the pipeline is full.
    fn make_room(&mut self) -> io::Result<()> {
        while let Some(oldest) = if self.frames.is_full() { self.frames.pop() } else { self.frames.try_pop() } {
            self.write_frame(oldest)?;
        }
        Ok(())
    }

    fn write_frame(&mut self, compressed: Compressed) -> io::Result<()> {
        let (frame, buffer) = compressed?;
        self.spare.extend((buffer.capacity() > 0).then_some(buffer));
        self.out.add(frame)
    }
}

impl<W: FrameSink> Write for Compressor<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.pending.len() == CONTENT_BYTES {
            self.end_frame()?;
        }
        let room = CONTENT_BYTES - self.pending.len();
        self.pending.reserve_exact(room);
        self.pending.extend_from_slice(&bytes[..bytes.len().min(room)]);
        Ok(bytes.len().min(room))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.end_frame()?;
        while let Some(oldest) = self.frames.pop() {
            self.write_frame(oldest)?;
        }
        self.out.finish()
    }
}
